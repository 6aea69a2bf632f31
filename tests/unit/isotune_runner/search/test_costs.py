"""The `model` strategy, in a space where one parameter only makes builds slow."""

from isotune.schema.space import Space
from isotune.space.configurations import Configurations
from isotune_runner.search.model import ModelSearch

SPACE = {"parameters": [{"name": name, "values": [1, 2, 4, 8, 16, 32]} for name in "abcdu"]}


def seconds_spent(seed, told):
    search, spent = ModelSearch(Configurations(Space.model_validate(SPACE)), "minimize", seed), 0
    for _ in range(40):
        [candidate] = search.ask(1)
        *knobs, cost = candidate.parameters.values()
        value = 1 + sum(abs(each - 8) for each in knobs)
        search.tell([(candidate.model_copy(update={"cost": cost if told else None}), value)])
        spent += cost
    return spent


def test_it_spends_fewer_seconds_once_it_is_told_what_trials_cost():
    knowing, blind = (sum(seconds_spent(seed, told) for seed in range(4)) for told in (True, False))
    assert knowing < 0.75 * blind
