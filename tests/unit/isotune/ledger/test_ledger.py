import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from isotune.ledger import runners, runs, schema, tables
from isotune.ledger.database import Refused
from isotune.ledger.engines import connect
from isotune.ledger.runners import LEASE_SECONDS, Identity
from isotune.protocol.messages import Definition, Departure, Empty, Stage
from isotune.schema.model import FieldError
from isotune.schema.reasons import Reason
from tests.support.runs import COMMAND, UID, Scene, tuning_run


def held(reply):
    return sorted(candidate.key for candidate in reply.held)


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    engine = connect(database)
    with engine.begin() as sql:
        schema.migrate(sql)
        context = MigrationContext.configure(sql)
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == schema.revisions()[-1]
    engine.dispose()
    assert Scene(database).ledger.do(runs.get, UID).uid == UID


def test_a_new_database_needs_no_migration(database):
    ledger = Scene(database).ledger
    ledger.do(lambda db: schema.migrate(db.sql))
    found = ledger.do(lambda db: MigrationContext.configure(db.sql).get_current_revision())
    assert found == schema.revisions()[-1]


def test_the_first_definition_stands(database):
    scene = Scene(database, files={"a.py": "first"})
    scene.ledger.do(runs.create, scene.run, Definition.of(scene.run.spec, {"a.py": "later"}, "cpu"))
    assert scene.ledger.do(runs.definition, UID).files == {"a.py": "first"}


def test_each_runner_keeps_an_ordinal_of_its_own(database):
    ledger = Scene(database).ledger
    ordinals = [ledger.do(runners.register, Identity(UID, n), Empty()).ordinal for n in "abab"]
    assert ordinals == [0, 1, 0, 1]
    with pytest.raises(Refused, match="another namespace"):
        ledger.do(runners.register, Identity(UID, "c", "elsewhere"), Empty())


def test_a_runner_on_another_model_is_turned_away(database):
    scene = Scene(database)
    scene.join("a", model="H100")
    with pytest.raises(Refused, match="from H100, but this runner has A100"):
        scene.join("b", model="A100")
    with pytest.raises(Refused, match="announce"):
        scene.claim(Identity(UID, "b"), "x")


def test_a_runner_reserves_at_most_its_share_of_the_remainder(database):
    scene = Scene(database, budget=5, count=2)
    a, b = scene.join("a"), scene.join("b")
    assert held(scene.claim(a, "pqrst", window=1)) == ["p"]
    assert held(scene.claim(a, "pqrst")) == ["p", "q", "r"]
    reply = scene.claim(b, "uvwxy")
    assert (held(reply), reply.stage, reply.unclaimed) == (["u", "v"], Stage.DRAINING, 0)


def test_a_duplicate_costs_no_budget(database):
    scene = Scene(database, budget=3)
    a, b = scene.join("a"), scene.join("b")
    scene.try_out(a, "p")
    scene.claim(a, "q")
    reply = scene.claim(b, "pqrr")
    assert (reply.duplicates, held(reply)) == (["p", "q"], ["r"])
    assert scene.claim(b, "pqrr") == reply


def test_the_first_report_wins_and_repeating_it_is_harmless(database):
    scene = Scene(database)
    a = scene.join("a")
    assert scene.try_out(a, "p", 2.0) == scene.report(a, "p", 1.0) == 1
    assert [trial.value for trial in scene.trials()] == [2.0]
    assert scene.summary().by_outcome == {"Measured": 1}
    with pytest.raises(Refused, match="never claimed"):
        scene.report(a, "q")


def test_an_expired_claim_goes_to_the_next_runner_with_its_recipe(database):
    scene = Scene(database)
    a, b = scene.join("a"), scene.join("b")
    scene.claim(a, "p")
    scene.now += LEASE_SECONDS - 1
    assert held(scene.claim(b)) == []
    scene.now += 2
    assert [candidate.recipe for candidate in scene.claim(b).held] == ["how p"]
    assert held(scene.claim(a)) == []

    assert scene.report(a, "p", 3.0) == scene.report(b, "p", 1.0) == 1
    assert [(trial.device, trial.value) for trial in scene.trials()] == [("device-a", 3.0)]


def test_a_starting_ledger_renews_the_leases_of_all_who_have_not_left(database):
    scene = Scene(database)
    a, b, c = map(scene.join, "abc")
    scene.claim(a, "p")
    scene.claim(b, "q")
    scene.ledger.do(runners.leave, b, Departure())
    scene.now += 10 * LEASE_SECONDS
    scene.ledger.do(runners.renew_all)
    assert held(scene.claim(c)) == ["q"]


def test_a_runner_reads_every_runners_trials_by_cursor(database):
    scene = Scene(database)
    a, b = scene.join("a"), scene.join("b")
    for who, key, value in ((a, "p", 1.0), (b, "q", None), (a, "r", 3.0)):
        scene.try_out(who, key, value)
    observations = scene.claim(b, cursor=1).observations
    found = [(each.arrival, each.candidate.recipe, each.value) for each in observations]
    assert found == [(2, "how q", None), (3, "how r", 3.0)]


def test_a_raised_budget_reopens_a_finished_run(database):
    scene = Scene(database, budget=1)
    a = scene.join("a")
    scene.try_out(a, "p")
    assert held(scene.claim(a, "q")) == []
    assert scene.summary().stage is Stage.FINISHED
    scene.revise(budget=2)
    assert held(scene.claim(a, "q")) == ["q"]


def test_an_exhausted_search_finishes_once_its_claims_are_reported(database):
    scene = Scene(database)
    a = scene.join("a")
    scene.claim(a, "p")
    assert scene.claim(a, exhausted=True).stage is Stage.DRAINING
    scene.report(a, "p")
    assert scene.summary().stage is Stage.FINISHED


def test_a_failure_lasts_until_the_spec_changes_and_never_undoes_a_success(database):
    scene = Scene(database, budget=1)
    a, departure = scene.join("a"), Departure(failure=Reason.InvalidSpec("no"))
    scene.ledger.do(runners.leave, a, departure)
    scene.ledger.do(runs.revise, scene.run)
    assert (scene.summary().stage, scene.summary().failure) == (Stage.FINISHED, departure.failure)
    scene.revise(budget=1)
    scene.try_out(a, "p")
    scene.ledger.do(runners.leave, a, departure)
    assert (scene.summary().total, scene.summary().failure) == (1, None)


def test_a_new_runner_takes_the_place_of_one_that_has_gone(database):
    scene = Scene(database)
    _, b, _ = map(scene.join, "abc")
    scene.ledger.do(runners.leave, b, Departure())
    places = [scene.ledger.do(runners.register, Identity(UID, n), Empty()).place for n in "de"]
    assert places == [1, 3]


def test_trials_are_numbered_by_claim_and_taught_by_arrival(database):
    scene = Scene(database)
    a, b = scene.join("a"), scene.join("b")
    assert [candidate.number for candidate in scene.claim(a, "pq").held] == [1, 2]
    assert scene.report(a, "q") == 2
    reply = scene.claim(b)
    assert [(each.arrival, each.candidate.key) for each in reply.observations] == [(1, "q")]
    assert [(each.key, each.recipe) for each in reply.pending] == [("p", "")]


def test_a_warm_start_gets_an_earlier_runs_trials_from_its_own_namespace(database):
    scene = Scene(database)
    scene.try_out(scene.join("a"), "p", 2.0)

    def start(uid, name, namespace=None, **spec):
        run = tuning_run("later", uid=uid, workload=COMMAND, search={"warmStart": [name]}, **spec)
        metadata = run.metadata.model_copy(update={"namespace": namespace})
        run = run.model_copy(update={"metadata": metadata})
        scene.ledger.do(runs.create, run, Definition.of(run.spec, {}, "cpu"))
        return scene.ledger.do(runners.register, Identity(uid, "b"), Empty()).earlier

    assert start("1", "matmul") == start("2", "matmul@1") == [[({}, 2.0)]]
    for name, namespace in (("matmul@2", None), ("absent", None), ("matmul", "elsewhere")):
        with pytest.raises(FieldError, match="no earlier run"):
            start("3", name, namespace)
    with pytest.raises(FieldError, match="another objective"):
        start("3", "matmul", objective={"metric": "loss"})
