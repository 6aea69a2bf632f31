import base64
import gzip
import io
import json
import re

import pytest
import yaml

from isotune.cli.validate import validate_file
from isotune.formats.manifest_yaml import manifest_yaml
from isotune.manifest.documents import read_documents
from isotune.manifest.parsing import ManifestError, parse_manifests
from isotune.runs.errors import CommandError
from isotune.schema import crd
from tests.support import cases
from tests.support.recordings import cache
from tests.support.runs import COMMAND, REPOSITORY, UID, manifest

FUNCTION = {"tvm": {"function": "op.py:build"}}


def parse(folder, *documents):
    return parse_manifests(yaml.safe_dump_all(documents).encode(), "run.yaml", folder)


@pytest.mark.parametrize("field", cases.REFUSED)
def test_a_mistake_names_its_field(tmp_path, field):
    with pytest.raises(ManifestError, match=rf"^run.yaml:\d+: {re.escape(field)}: "):
        parse(tmp_path, cases.REFUSED[field])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("search: {maxTrails: 3}", "spec.search.maxTrails: unknown field; did you mean maxTrials?"),
        ("measurement: {timeout: 30}", "not 30; add a unit"),
        ("runner: {env: [{name: A, value: n}]}", "must be text, not false; put it in quotes"),
        ("files: {../a.py: x}", "must be a relative path"),
        ("files: {a: x, a/b: x}", "both a file and a folder"),
        ("workload: {}", "workload is given twice"),
        ("search: {seed: ]}", "not valid YAML"),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy(tmp_path, line, words):
    text = yaml.safe_dump(manifest())
    number = text.count("\n") + 1
    with pytest.raises(ManifestError, match=rf"^run.yaml:{number}: .*{re.escape(words)}"):
        parse_manifests(f"{text}  {line}\n".encode(), "run.yaml", tmp_path)


@pytest.mark.parametrize(
    "content", [b"", b"- 1", b"\xff\x00", b"\x00", b"a: &a [*a]", b"kind: Pod", b"[" * 9999]
)
def test_a_file_that_is_no_manifest_is_refused(tmp_path, content):
    with pytest.raises(ManifestError, match=r"^run.yaml"):
        parse_manifests(content, "run.yaml", tmp_path)


def test_scalars_mean_what_they_do_to_kubectl():
    [document] = read_documents(b"{n: 2, a: [y, 'y', 1e-4, 1.0, 010, 1:30, 2026-01-01], b: null}")
    assert json.dumps(document.data) == json.dumps(
        {"false": 2, "a": [True, "y", 0.0001, 1, 8, "1:30", "2026-01-01"]}
    )


def test_files_are_read_however_they_were_saved(tmp_path):
    document = manifest(files={"a.py": "# \N{ROCKET}\n"})
    text = yaml.safe_dump(document)
    versions = [
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace("\n", "\r\n").encode(),
        json.dumps(document, indent="\t").encode(),
    ]
    for content in versions:
        assert parse_manifests(content, "run.yaml", tmp_path) == parse(tmp_path, document)


def test_files_come_from_the_spec_config_maps_and_the_folder(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/a.py").write_text("globbed")
    (tmp_path / "op.py").write_text("beside")
    sources = [{"configMapRef": {"name": "more"}}, {"path": "lib/*.py"}]
    run = manifest(workload=FUNCTION, files={"b.py": "inline"}, filesFrom=sources)
    more = {"kind": "ConfigMap", "metadata": {"name": "more"}, "data": {"c.py": "mapped"}}
    [found] = parse(tmp_path, run, more)
    assert found.files == {
        "lib/a.py": "globbed",
        "op.py": "beside",
        "b.py": "inline",
        "c.py": "mapped",
    }


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"workload": FUNCTION}, "spec.workload.tvm.function: op.py is not in"),
        ({"workload": {"tvm": {"function": "../op.py:f"}}}, "spec.workload.tvm.function"),
        ({"filesFrom": [{"path": "../*"}]}, "must stay in"),
        ({"filesFrom": [{"path": "*.cu"}]}, "no file beside"),
        ({"filesFrom": [{"configMapRef": {"name": "more"}}]}, "no ConfigMap more"),
    ],
)
def test_a_file_that_cant_be_had_is_named(tmp_path, spec, words):
    (tmp_path / "op.py").touch()
    (tmp_path / "inner").mkdir()
    with pytest.raises(ManifestError, match=words):
        parse(tmp_path / "inner", manifest(**spec))


@pytest.mark.parametrize(
    ("field", "spec"),
    [
        ("space", {"space": {"parameters": [{"name": "A", "values": [1]}]}}),
        ("search.strategy", {"search": {"strategy": "grid"}}),
        ("search.strategy", {"workload": COMMAND, "search": {"strategy": "evolutionary"}}),
        ("search.warmStart", {"search": {"warmStart": ["earlier"]}}),
        ("objective.metric", {"objective": {"metric": "loss"}}),
        ("objective.metric", {"workload": COMMAND, "objective": {"metric": "energy"}}),
        ("objective.metric", {"device": {"kind": "cpu"}, "objective": {"metric": "energy"}}),
        ("metrics[0].name", {"metrics": [{"name": "time", "expression": "1"}]}),
        ("metrics[0].expression", {"metrics": [{"name": "a", "expression": "SIZE / time"}]}),
        ("device.kind", {"workload": {"replay": {"file": "a"}}, "device": {"kind": "cuda"}}),
        (
            "workload.command.trialsPerDevice",
            {"workload": {"command": {"args": ["true"], "trialsPerDevice": 2}}},
        ),
    ],
)
def test_parts_that_dont_fit_together_are_named(tmp_path, field, spec):
    with pytest.raises(ManifestError, match=rf": spec\.{re.escape(field)}: "):
        parse(tmp_path, manifest(**spec))


def test_gzipped_files_are_kept_as_text(tmp_path):
    (tmp_path / "op.py").write_bytes(gzip.compress(b"beside"))
    zipped = base64.b64encode(gzip.compress(b"mapped")).decode()
    more = {"kind": "ConfigMap", "metadata": {"name": "more"}, "binaryData": {"b.gz": zipped}}
    run = manifest(workload=FUNCTION, filesFrom=[{"configMapRef": {"name": "more"}}])
    assert parse(tmp_path, run, more)[0].files == {"op.py": "beside", "b.gz": "mapped"}
    (tmp_path / "op.py").write_bytes(gzip.compress(b"beside")[:-9])
    with pytest.raises(ManifestError, match="damaged gzip"):
        parse(tmp_path, run, more)


def as_a_server_gives(document):
    """With the CRD's defaults and what Kubernetes adds, as from `kubectl get -o yaml`."""

    def filled(value, schema):
        if isinstance(value, list):
            return [filled(item, schema.get("items", {})) for item in value]
        if not (isinstance(value, dict) and "properties" in schema):
            return value
        fields = schema["properties"]
        defaults = {name: each["default"] for name, each in fields.items() if "default" in each}
        return {name: filled(each, fields[name]) for name, each in (defaults | value).items()}

    added = {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(document)},
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "generation": 2,
        "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:spec": {".": {}}}}],
        "namespace": "team",
        "resourceVersion": "78",
        "uid": UID,
    }
    own = {"metadata": document["metadata"] | added, "status": {"phase": "Succeeded"}}
    return filled(document, crd.schema()) | own


def test_what_kubectl_get_prints_is_the_same_run():
    folder = REPOSITORY / "examples"
    written = [each.data for p in folder.glob("*.yaml") for each in read_documents(p.read_bytes())]
    served = [as_a_server_gives(each) for each in written if each["kind"] == "TuningRun"]
    assert served[0]["spec"]["measurement"]["finalists"] == 5
    listed = {"apiVersion": "v1", "kind": "List", "items": served, "metadata": {}}

    def meaning(*documents):
        text = "---\n".join(map(manifest_yaml, documents))
        return [(m.run.spec, m.files) for m in parse_manifests(text.encode(), "run.yaml", folder)]

    assert meaning(*served) == meaning(listed) == meaning(*written)


KERNEL = """\
apiVersion: isotune.dev/v1alpha1
kind: TuningRun
metadata:
  name: k
spec:
  workload:
    kernel:
      language: c
      file: k.c
      name: k
      arguments:
        - {name: out, dtype: int32, shape: ["N"], role: output, expect: "max(1, 2)"}
        - {name: count, dtype: int32, value: "N"}
  space:
    parameters: [{name: "N", values: [8]}]
  search: {maxTrials: 3}
  files: {k.c: ""}
"""


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ('value: "N"', "value: N", ":13: spec.workload.kernel.arguments[1].value: is false, which"),
        ('["N"]', "[N]", "shape[0]: must be a whole number or text, not false; put it in quotes"),
        ('"max(1, 2)"', "max(1, 2)", "2): unknown field; a comma ends a value"),
        ("maxTrials: 3", "maxTrials:3", ":16: maxTrials:3 has no value; put a space"),
        ("maxTrials: 3", "maxTrials: '3'", "not '3'; remove the quotes"),
        ("maxTrials: 3", "MAXTRIALS: 3", "did you mean maxTrials?"),
        ("search: {maxTrials: 3}", "serach:", ":16: spec.serach: unknown field; did you mean se"),
        ("search: {maxTrials: 3}", "maxTrials: 3", "does it belong under search?"),
        ("  search:", "    search:", ":16: spec.space.search: unknown field; is it indented too"),
        ("  files:", "files:", ":17: files: unknown field; does it belong under spec?"),
        ("spec:", "sepc:", ":5: sepc: unknown field; did you mean spec?"),
        ("name: k\nspec", "name: k\n  lables: {}\nspec", ":5: metadata.lables: unknown field; did"),
        ("  name: k\nspec", "\tname: k\nspec", "indent with spaces, not tabs"),
        ("kind: ", "kind:\xa0", "replace the no-break spaces"),
        ("apiVersion", "```yaml\napiVersion", "remove the Markdown fence"),
        ("maxTrials: 3", "maxTrials: {{ .Values.trials }}", ":16: {{ opens no value; fill in"),
        ("file: k.c", "file: k.c\x1b", ":9: holds the character '\\x1b'"),
        ("file: k.c", "file: 'k.c", "quoted scalar that starts on line 9"),
        ('{k.c: ""}', '{k.c: "\\U00110000"}', ":17: not valid YAML"),
    ],
)
def test_a_slip_is_explained(tmp_path, right, wrong, said):
    assert parse_manifests(KERNEL.encode(), "run.yaml", tmp_path)
    with pytest.raises(ManifestError, match=re.escape(said)):
        parse_manifests(KERNEL.replace(right, wrong).encode(), "run.yaml", tmp_path)


def test_lines_count_through_documents_lists_and_json(tmp_path):
    wrong = KERNEL.replace("maxTrials", "maxTrails")
    listed = {"kind": "List", "items": [yaml.safe_load(KERNEL), yaml.safe_load(wrong)]}
    stream = "\n".join(json.dumps(each, indent=1) for each in listed["items"])
    for text in (f"# a\n---\n{KERNEL}--- # b\n{wrong}", manifest_yaml(listed), stream):
        line = text.count("\n", 0, text.index("maxTrails")) + 1
        with pytest.raises(ManifestError, match=f"^run.yaml:{line}: spec.search.maxTrails"):
            parse_manifests(text.replace("\n", "\r\n").encode("utf-16"), "run.yaml", tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_source_file_from_windows_is_plain_text(tmp_path, encoding):
    (tmp_path / "op.py").write_bytes("# é\r\n".encode(encoding))
    more = {"kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"b.py": "\ufeff# é\r\n"}}
    run = manifest(workload=FUNCTION, filesFrom=[{"configMapRef": {"name": "m"}}])
    assert parse(tmp_path, run, more)[0].files == {"op.py": "# é\n", "b.py": "# é\n"}


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16-le", 1), ("utf-32-be", 1)])
def test_a_source_file_in_another_encoding_is_refused(tmp_path, encoding, line):
    (tmp_path / "op.py").write_bytes(f"#\n# {'é' * (line - 1)}\n".encode(encoding))
    with pytest.raises(ManifestError, match=f"op.py is not UTF-8 text at line {line}; save"):
        parse(tmp_path, manifest(workload=FUNCTION))


@pytest.mark.parametrize("name", ["/etc/a", "a/../../b", "..", "a//b", "a\nb", "a\0"])
def test_no_file_name_leaves_the_folder(tmp_path, name):
    more = {"kind": "ConfigMap", "metadata": {"name": "m"}, "data": {name: ""}}
    sources = ({"configMapRef": {"name": "m"}}, {"path": name})
    for spec in ({"files": {name: ""}}, *({"filesFrom": [each]} for each in sources)):
        with pytest.raises(ManifestError, match=r"must be a relative path|must stay in"):
            parse(tmp_path, manifest(**spec), more)


def test_only_a_recording_may_be_a_link_out_of_the_folder(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    (tmp_path / "private").write_text(cache({"x": 1, "time": 2}))
    (folder / "op.py").symlink_to("../private")
    (folder / "up").symlink_to("..")
    globs = ({"filesFrom": [{"path": each}]} for each in ("*.py", "up/private"))
    for spec in ({"workload": FUNCTION}, *globs):
        with pytest.raises(ManifestError, match="links to outside the manifest's folder"):
            parse(folder, manifest(**spec))
    assert (
        parse(folder, manifest(workload={"replay": {"file": "op.py"}}))[0].space.size().count == 1
    )


def test_validate_reads_standard_input_and_warns_of_a_cut_cache(monkeypatch, capsys):
    cut = cache({"x": 1, "time": 2}, {"x": 2, "time": 3})[:-9]
    run = manifest(workload={"replay": {"file": "c"}}, files={"c": cut})
    content = io.BytesIO(yaml.safe_dump(run).encode("utf-16"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(content))
    validate_file("-", as_json=True)
    out, err = capsys.readouterr()
    assert json.loads(out)["spaceSize"] == 1
    assert err.startswith("warning: c: the cache was cut short")


def test_an_error_shows_escape_sequences_rather_than_send_them(tmp_path):
    (path := tmp_path / "run.json").write_text(json.dumps(manifest(**{"\x1b[2J\x9b\u202e": 1})))
    with pytest.raises(CommandError, match=re.escape(r"spec.\x1b[2J\x9b\u202e: unknown field")):
        validate_file(str(path), as_json=False)


def test_two_runs_cant_share_a_name_and_a_namespace(tmp_path):
    def run(**metadata):
        return manifest() | {"metadata": metadata}

    second = yaml.safe_dump(run(name="a")).count("\n") + 5
    with pytest.raises(ManifestError, match=rf"^run.yaml:{second}: metadata.name: a .* line 4;"):
        parse(tmp_path, run(name="a"), run(name="a"))
    assert len(parse(tmp_path, run(name="a", namespace="x"), run(name="a", namespace="z"))) == 2
    with pytest.raises(ManifestError, match="also the name"):
        parse(tmp_path, run(name="a", namespace="x"), run(name="a"))
    assert len(parse(tmp_path, run(name="a"), run(generateName="a-"), run(generateName="a-"))) == 3
