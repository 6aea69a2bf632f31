"""What users and their programs wrote is shown, never obeyed."""

import csv

from isotune.formats.trial_table import trial_table
from isotune.results import screens
from isotune.schema.trial import Outcome, Trial
from isotune.terminal import printing
from tests.support.runs import result

TEXT = "=[/bold] :smile: \x1b[2J\x9b\0"
TRIAL = Trial(
    number=1,
    key="1",
    parameters={TEXT: TEXT},
    device=TEXT,
    **dict(result(None, f"{TEXT}\r\nmore", Outcome.CRASHED)) | {"metrics": {f"@{TEXT}": 1.0}},
)


def test_csv_holds_no_formula_and_no_control_character():
    heading, row = csv.reader(trial_table([TRIAL], ()))
    shown = r"=[/bold] :smile: \x1b[2J\x9b\x00"
    cells = dict(zip(heading, row, strict=True))
    assert cells[f"'{shown}"] == cells["device"] == f"'{shown}"
    assert (cells[f"'@{shown}"], cells["message"]) == ("1.0", f"'{shown}\r\nmore")


def test_the_terminal_gets_no_markup_and_no_control_character(capsys):
    printing.show(screens.trial_details(TRIAL, TEXT))
    printing.show(screens.trial_list([TRIAL], TEXT, ()))
    printing.say(TEXT)
    for shown in capsys.readouterr():
        assert "=[/bold] :smile:" in shown
        assert shown.replace("\n", "").isprintable()


def test_a_value_keeps_its_letters_and_shows_its_controls_as_escapes():
    shown = screens.parameters_text({"a": "größe", "b": ["行"], "c": "\x1b\x7f\x9b\u202e\n"})
    assert shown == r'a=größe b=["行"] c=\u001b\u007f\u009b\u202e\n'
