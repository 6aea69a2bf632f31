"""`isotune run` and `isotune submit`. Each returns the exit code of the run that did worst."""

from isotune import terminal
from isotune.runs.errors import INTERRUPTED
from isotune.runs.start import run_locally


def run_file(file: str, *, fresh: bool, cache: bool, as_json: bool) -> int:
    worst = 0
    for run in run_locally(file, terminal.progress, fresh=fresh, cache=cache):
        from isotune.cli.last_screen import conclude

        worst = max(worst, conclude(run, as_json=as_json, file=file))
        if worst == INTERRUPTED:
            break
    return worst


def submit_file(
    file: str, namespace: str | None, context: str | None, *, watch: bool, as_json: bool
) -> int:
    from isotune.cli.last_screen import conclude
    from isotune.runs.manifests import exact_size
    from isotune.runs.sources import public_json
    from isotune.runs.submission import follow, submit
    from isotune.terminal import printing

    worst, progress = 0, terminal.progress()
    for cluster, run, manifest in submit(file, namespace, context, progress):
        if watch:
            ended = follow(cluster, run, progress, exact_size(manifest))
            worst = max(worst, conclude(ended, as_json=as_json, context=context))
        elif as_json:
            printing.show_json(public_json(run))
        else:
            print(run.metadata.name)
    return worst
