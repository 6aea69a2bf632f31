"""What `isotune run` draws on a real terminal."""

import json
import re
import signal

from tests.support.runs import scripted
from tests.support.shell import Shell
from tests.support.terminal import Terminal

CPU = {"kind": "cpu"}


def test_a_narrow_terminal_is_redrawn_until_ctrl_c_and_a_dumb_one_gets_lines(tmp_path):
    shell = Shell(tmp_path)
    file = shell.write(scripted("long", 10_000, device=CPU))
    terminal = Terminal(shell, "run", file, "-o", "json", columns=44)
    try:
        terminal.read_until(r"Time left about \d+ \w+")
        terminal.read_until(r"Best +loss 1, trial 1")
        terminal.read_until(r"Outcomes +\d+ Measured")
        terminal.read_until(r"Device .*(Clean|Unverified|Disturbed)")
    finally:
        terminal.process.send_signal(signal.SIGINT)
        code, out = terminal.finish()
    status = json.loads(out)["status"]
    assert (code, status["phase"]) == (130, "Suspended")
    drawn = re.findall(r"^(?:Run|Progress|Device|Isolation|Latest) .*", terminal.text, re.M)
    assert max(map(len, drawn)) == 44
    assert terminal.raw.rindex("\x1b[?25h") > terminal.raw.rindex("\x1b[?25l")
    assert terminal.raw.endswith("\x1b[2KInterrupted.\r\n")

    budget = status["trials"]["total"] + 1
    terminal = Terminal(
        shell, "run", shell.write(scripted("long", budget, device=CPU)), term="dumb"
    )
    code, out = terminal.finish()
    assert (code, "\x1b" in terminal.raw) == (0, False), terminal.text
    assert f"\n{budget}/{budget}  trial " in terminal.text
    assert re.search(r"Device .*% busy\n(.*\n)*Spent .* timing ", out)
    assert "isotune export long --format best --out long-best\n" in terminal.text
