import io

import pytest
from rich.console import Console

from isotune.report.formatting import choice
from isotune.results import screens
from isotune.schema.trial import Trial
from tests.support.runs import result


def test_a_long_error_leaves_the_parameters_in_sight_at_80_columns():
    failure = dict(result(None, "error: " + "long " * 50))
    trial = Trial(number=1, key="1", parameters={"ROWS": 4, "COLS": 48}, device="d", **failure)
    Console(file=(shown := io.StringIO()), width=80).print(screens.trial_list([trial], "time", ()))
    _, row, message = shown.getvalue().splitlines()
    assert row.split() == ["1", "BuildFailed", "ROWS=4", "COLS=48"]
    assert message.split()[0] == "error:" and len(message) == 80


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        *[(each, f'"{each}"') for each in ("1", "-2.5", "1e-3", "true", "[1]", "", "a b=1")],
        *[(1, "1"), (True, "true"), ([1], "[1]"), ("-O3", "-O3"), ("4x4", "4x4")],
    ],
)
def test_text_is_quoted_where_it_would_look_like_another_value(value, shown):
    assert (screens.parameters_text({"x": value}), choice(value)) == (f"x={shown}", shown)
