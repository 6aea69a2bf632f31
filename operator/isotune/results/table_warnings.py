"""What a finished table's owner should know before deploying it."""

from isotune.ledger.table_summary import SomeProblems, TableSummary
from isotune.results.units import counted, parameters_text

_LONGEST_LIST = 500


def table_warnings(table: TableSummary) -> list[str]:
    said = {
        "Nothing that was tried works for {}. The table has no configuration there, and isotune "
        "trials has the errors.": table.failed,
        "Nothing was tried for {}. Either the constraints leave no configuration there, or the "
        "search ended too soon.": table.untried,
        "None of the table's configurations works for {}. Raise problems.maxConfigurations, or "
        "search.maxTrials.": table.uncovered,
        "The table is slower than the baseline for {}. Either problems.maxConfigurations is too "
        "low, or nothing beat the workload's baseline.": table.slower,
        "What is in use failed for {}, so there is no speedup to give.": table.without_baseline,
        "The finals were given up for {}, so first timings stand, which may be "
        "lucky.": table.without_finals,
    }
    if table.is_model:
        said = {
            "No schedule worked, or could be checked, for {}, so that part is not tuned. isotune "
            "trials has the errors.": table.failed,
            "The search ended before {}, which keep their default schedules. Raise "
            "search.maxTrials.": table.untried,
            "The default schedule failed for {}.": table.without_baseline,
        }
    found = [text.format(_named(problems)) for text, problems in said.items() if problems.count]
    if table.model and (names := table.model.untunable):
        found.append(f"TVM can't tune {', '.join(names):.500}, so each keeps its default schedule.")
    if (trial := table.first_dropped) and trial.finals:
        which = f"trial {trial.number}" if trial.number > 0 else "the baseline"
        headline = trial.finals.message.partition("\n")[0][:400]
        found.append(
            f"The finals dropped {counted(table.dropped, 'trial')}. The first was {which}, for "
            f"{parameters_text(trial.problem):.200}. {trial.finals.outcome}: {headline}"
        )
    return found


def _named(problems: SomeProblems) -> str:
    listed = "; ".join(map(parameters_text, problems.named))
    is_whole = problems.count == len(problems.named) and len(listed) <= _LONGEST_LIST
    return (
        f"{counted(problems.count, 'problem')} ({listed[:_LONGEST_LIST]}{'; ...' * (not is_whole)})"
    )
