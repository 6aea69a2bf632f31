"""Prints every name that a program or manifest may rely on, for whichever isotune it imports.

It is run on releases too, so it goes only through what is public, or has always had one place.
"""

import inspect
import json
import re
import subprocess
import sys
import typing
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import typer.main
import yaml

import isotune
from isotune.cli.app import app
from isotune.ledger.routes import results_application, runner_application
from isotune.metrics.routes import waiting_application

TREE, FIXTURES = map(Path, sys.argv[1:])
# Their keys are a user's, or depend on the machine.
_FREE_FORM = {"parameters", "files", "versions", "evidence", "metrics", "target", "passConfig"}
_MODULES = ("isotune.controller", "isotune.ledger", "isotune_runner")


def fields(schema, path=""):
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}{name}"
        for choice in inner.get("oneOf", [inner]):
            yield from (f"{path}{name}={value}" for value in choice.get("enum", ()))
        yield from fields(inner.get("items", inner), f"{path}{name}.")


def keys(value, path):
    if isinstance(value, list):
        for each in value:
            yield from keys(each, path)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path} {name}"
            yield from () if name in _FREE_FORM else keys(inner, f"{path} {name}")


def flags():
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        yield name
        for each in command.params:
            options = [flag for flag in each.opts if flag.startswith("-")]
            yield from (f"{name} {flag}" for flag in options)
    for command in app.registered_commands:
        for name, hint in typing.get_type_hints(command.callback).items():
            for each in (hint, *typing.get_args(hint)):
                choices = typing.get_args(each) if typing.get_origin(each) is typing.Literal else ()
                title = command.name or command.callback.__name__
                yield from (f"{title} --{name} {choice}" for choice in choices)


def printed(*arguments):
    program = [sys.executable, "-c", "from isotune.cli import main; main()"]
    return subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True).stdout


def json_keys():
    commands = [["list"], ["show", "finished"], ["show", "interrupted"], ["trials", "finished"]]
    commands += [["trials", "finished", 1], ["compare", "finished", "finished"], ["devices"]]
    commands += [["validate", FIXTURES / "finished.json"], ["doctor", "--kind", "cuda"]]
    for command in commands:
        yield from keys(json.loads(printed(*command, "-o", "json")), command[0])
    for kind in ("json", "t4"):
        found = json.loads(printed("export", "finished", "--format", kind))
        yield from keys(found, f"export {kind}")
    for column in printed("export", "finished", "--format", "csv").splitlines()[0].split(","):
        yield f"export csv {column}"
    for run, kind in (("finished", "best"), ("tvm", "best"), ("tvm", "metaschedule")):
        printed("export", run, "--format", kind, "--out", folder := Path(f"{run}-{kind}"))
        yield from (f"export {kind} file {each.name}" for each in folder.iterdir())
        yield from keys(json.loads((folder / "best.json").read_text()), f"export {kind}")


def routes():
    for make in (runner_application, results_application, waiting_application):
        application = make(*[MagicMock()] * len(inspect.signature(make).parameters))
        yield from (
            f"{each.method} {each.resource.canonical}" for each in application.router.routes()
        )


def python_names():
    for name in [*isotune.__all__, "__version__"]:
        yield name
        value = getattr(isotune, name)
        members = {name: value}
        if name == "Run":
            members = {f"Run.{n}": each for n, each in vars(value).items() if n[0] != "_"}
            yield from members
        for title, each in members.items():
            if inspect.isfunction(each):
                yield from (f"{title}({given})" for given in inspect.signature(each).parameters)


def entry_points():
    yield from (name for name in _MODULES if find_spec(f"{name}.__main__"))
    for name in _MODULES[1:]:
        usage = subprocess.check_output([sys.executable, "-m", name, "--help"], text=True)
        yield from (f"{name} {verb}" for verb in re.search(r"\{(.*?)\}", usage)[1].split(","))


def metrics():
    [page] = (TREE / "docs").rglob("metrics.md")
    return re.findall(r"^\| `(isotune_\w+)`", page.read_text(), re.M)


def main():
    resource = yaml.safe_load((TREE / "crds/tuningruns.isotune.dev.yaml").read_text())
    versions = {each["name"]: each["schema"] for each in resource["spec"]["versions"]}
    values = json.loads((TREE / "charts/isotune/values.schema.json").read_text())
    found = {
        "fields": [
            f for name, v in versions.items() for f in fields(v["openAPIV3Schema"], f"{name} ")
        ],
        "flags": flags(),
        "JSON keys": json_keys(),
        "routes": routes(),
        "metrics": metrics(),
        "chart values": fields(values),
        "Python names": python_names(),
        "entry points": entry_points(),
    }
    print(json.dumps({kind: sorted(set(names)) for kind, names in found.items()}))


main()
