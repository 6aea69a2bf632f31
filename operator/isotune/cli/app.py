"""Commands and their flags. Each imports its code when called, so that `--help` is quick."""

import os
import sys
from functools import partial
from typing import Annotated, Literal

import typer

from isotune.host import cores
from isotune.host.startup import lasting
from isotune.schema.registry import DeviceKind
from isotune.terminal.program import run_as_program

app = typer.Typer(
    help="Find the fastest version of a GPU kernel.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[str, typer.Argument(metavar="FILE", help="A manifest, or - for standard input.")]
Name = Annotated[
    str, typer.Argument(metavar="NAME", help="A run. Locally, NAME@1 is its first revision.")
]
Output = Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")]
TrialsOutput = Annotated[
    Literal["text", "json", "jsonl"], typer.Option("--output", "-o", help="The format.")
]
Cluster = Annotated[
    bool, typer.Option("--cluster", help="Read the cluster's runs, as kubectl isotune does.")
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace. Implies --cluster.")
]
Context = Annotated[
    str | None, typer.Option("--context", help="The kubeconfig's context. Implies --cluster.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"isotune {version('isotune')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    file: File,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start a new revision instead of resuming.")
    ] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Compile everything, and keep no binary.")
    ] = False,
    output: Output = "text",
) -> None:
    """Tune on this machine. The same manifest again resumes."""
    cores.step_aside()
    with lasting():
        from isotune.cli.run import run_file

    raise typer.Exit(run_file(file, fresh=fresh, cache=not no_cache, as_json=output == "json"))


@app.command()
def init(
    kernel: Annotated[str, typer.Argument(metavar="FILE.py:KERNEL", help="A Triton kernel.")],
    out: Annotated[
        str | None,
        typer.Option(
            "--out", metavar="FILE", help="If absent, KERNEL.yaml beside it; - for standard output."
        ),
    ] = None,
) -> None:
    """Write a manifest to start from, for a Triton kernel."""
    from isotune.cli.files import write_first_manifest

    write_first_manifest(kernel, out)


@app.command(context_settings={"allow_interspersed_args": False})
def record(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A program and its arguments.")
    ],
    out: Annotated[
        str, typer.Option("--out", metavar="FILE", help="The CSV file.")
    ] = "traffic.csv",
    kernel: Annotated[
        str | None,
        typer.Option(
            "--kernel", metavar="NAME", help="Only this one. If absent, each gets a file."
        ),
    ] = None,
) -> None:
    """Run a program, and write the sizes at which it launches autotuned Triton kernels."""
    from isotune.cli.files import record_traffic

    raise typer.Exit(record_traffic(command, out, kernel))


@app.command()
def validate(
    file: File,
    build: Annotated[
        bool, typer.Option("--build", help="Also compile the default configuration, with no GPU.")
    ] = False,
    arch: Annotated[
        str | None,
        typer.Option(
            "--arch", metavar="sm_NN", help="The GPU to build for. If absent, this one's or sm_90."
        ),
    ] = None,
    output: Output = "text",
) -> None:
    """Check a manifest without running it."""
    # Else pydantic reads every installed package's metadata. No run inherits this.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    from isotune.cli.validate import validate_file

    validate_file(file, build=build, architecture=arch, as_json=output == "json")


@app.command()
def submit(
    file: File,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Follow each run to its end, and exit as it did.")
    ] = False,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The namespace.")
    ] = None,
    context: Annotated[
        str | None, typer.Option("--context", help="The kubeconfig's context.")
    ] = None,
    output: Output = "text",
) -> None:
    """Apply a manifest to the cluster, with the files beside it."""
    from isotune.cli.run import submit_file

    raise typer.Exit(submit_file(file, namespace, context, watch=watch, as_json=output == "json"))


@app.command("list")
def list_runs(
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """List runs."""
    from isotune.cli.show import show_runs
    from isotune.runs.sources import open_source

    show_runs(open_source(cluster, namespace, context), output)


@app.command()
def show(
    name: Name,
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Show a run's status and its best candidate."""
    from isotune.cli.show import show_run
    from isotune.runs.sources import open_source

    show_run(open_source(cluster, namespace, context), name, output)


@app.command()
def table(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A run, or a file exported as json.")],
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Show the configuration for each of a run's problems."""
    from isotune.cli.show import show_table
    from isotune.runs.sources import open_source, source_of

    show_table(source_of(name, partial(open_source, cluster, namespace, context)), name, output)


@app.command()
def trials(
    name: Name,
    number: Annotated[
        int | None, typer.Argument(metavar="[NUMBER]", help="One trial, with its whole message.")
    ] = None,
    outcome: Annotated[
        list[str] | None,
        typer.Option("--outcome", metavar="NAME", help="Only these, such as Measured,Pruned."),
    ] = None,
    sort: Annotated[
        Literal["number", "value"], typer.Option("--sort", help="By value, the best comes first.")
    ] = "number",
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
    output: TrialsOutput = "text",
) -> None:
    """List a run's trials, or show one."""
    from isotune.cli.show import list_trials, show_trial
    from isotune.runs.sources import open_source

    source = open_source(cluster, namespace, context)
    if number is None:
        list_trials(source, name, output, outcome or (), sort)
    else:
        show_trial(source, name, number, output)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A run, or a file exported as json.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The one to judge against it.")],
    fail_if_slower: Annotated[
        str | None,
        typer.Option(metavar="N%", help="Exit 3 if B is slower by more, and 4 if that is unclear."),
    ] = None,
    retime: Annotated[
        bool, typer.Option("--retime", help="Build both winners, and time them by turns, here.")
    ] = False,
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
    output: Output = "text",
) -> None:
    """Say whether run B is faster than A, slower, or the same."""
    cores.step_aside()
    from isotune.cli.compare import compare_runs
    from isotune.runs.sources import open_source

    source = partial(open_source, cluster, namespace, context)
    code = compare_runs(source, (a, b), fail_if_slower, retime=retime, as_json=output == "json")
    raise typer.Exit(code)


@app.command()
def export(
    name: Name,
    format: Annotated[
        Literal["json", "csv", "t4", "best", "metaschedule", "table", "triton", "vllm", "sglang"]
        | None,
        typer.Option(
            "--format",
            help="All after t4 make a folder. If absent, by --out's ending, else json.",
        ),
    ] = None,
    out: Annotated[
        str,
        typer.Option("--out", metavar="PATH", help="The file or folder, or - for standard output."),
    ] = "-",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A part of vLLM's or SGLang's file name that the run does not say, such as E=64. "
            "Or model=FILE, where an ONNX model lies on this machine.",
        ),
    ] = None,
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Write a run's trials to a file, or its winner or table to a folder."""
    from isotune.cli.files import export_trials, export_winner
    from isotune.runs.sources import open_source

    source = open_source(cluster, namespace, context)
    if settings and format not in ("vllm", "sglang", "best", "metaschedule"):
        raise typer.BadParameter("it is for --format vllm or sglang", param_hint="--set")
    if format is None or format in ("json", "csv", "t4"):
        export_trials(source, name, format, out)
    else:
        cores.step_aside()
        export_winner(source, name, format, out, settings or ())


@app.command()
def report(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A run, or a file exported as json.")],
    out: Annotated[
        str | None,
        typer.Option("--out", metavar="FILE", help="If absent, NAME.html; - for standard output."),
    ] = None,
    cluster: Cluster = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Write a run's report, as one HTML file that works offline."""
    from isotune.cli.files import write_report
    from isotune.runs.sources import open_source

    write_report(partial(open_source, cluster, namespace, context), name, out)


@app.command("import")
def import_t1(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A T1 file, or - for standard input.")
    ],
) -> None:
    """Print the manifest for a tuning problem in the T1 format."""
    from isotune.cli.files import import_file

    import_file(file)


@app.command()
def devices(output: Output = "text") -> None:
    """Rank this machine's devices, and show who holds each."""
    cores.step_aside()
    from isotune.cli.devices import show_devices

    show_devices(as_json=output == "json")


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="A program and its arguments.")
    ],
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="Only GPUs of this product.")
    ] = None,
) -> None:
    """Run a command on the best free GPU, holding its lock."""
    cores.step_aside()
    from isotune.cli.exec import execute

    execute(command, model)


@app.command()
def doctor(
    kind: Annotated[
        DeviceKind | None,
        typer.Option("--kind", help="Check only this kind of device."),
    ] = None,
    output: Output = "text",
) -> None:
    """Check that this machine's timers and guards work."""
    cores.step_aside()
    from isotune.cli.doctor import doctor

    raise typer.Exit(doctor(kind, as_json=output == "json"))


@app.command()
def interference(
    file: File,
    candidates: Annotated[
        int, typer.Option("--candidates", min=1, max=64, help="How many to compare.")
    ] = 6,
    rounds: Annotated[
        int, typer.Option("--rounds", min=1, max=100, help="How often to time them all.")
    ] = 3,
    output: Output = "text",
) -> None:
    """Show what timing several candidates at once would cost."""
    cores.step_aside()
    from isotune.cli.interference import show_interference

    show_interference(file, candidates, rounds, as_json=output == "json")


def _defaults(program: str) -> dict[str, dict[str, bool]]:
    """Whoever types `kubectl` means the cluster."""
    if program.rpartition("/")[2] != "kubectl-isotune":
        return {}
    readers = ("list", "show", "table", "trials", "export", "report", "compare")
    return {name: {"cluster": True} for name in readers}


def main() -> None:
    run_as_program(partial(app, default_map=_defaults(sys.argv[0])))
