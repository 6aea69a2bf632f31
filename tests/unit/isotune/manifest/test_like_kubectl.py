"""A file means what it does to the real kubectl, or is refused. No cluster is needed."""

import json
import subprocess

import pytest

from isotune.manifest.documents import DocumentError, read_documents
from tests.support.cluster import programs

HEAD = "apiVersion: isotune.dev/v1alpha1\nkind: TuningRun\nmetadata: {name: a}\nspec:\n"
YAML = f"{HEAD}  v: |\n    a\n    \tb\n    ---\n"
JSON = '{"apiVersion": "a/v1", "kind": "A", "metadata": {"name": "a"},\n\t"spec": %s}'
WORDS = """
    y Y n N yes yEs NO on Off TRUE tRUE = << inf nan 1,000 1:30 1:30.5 2026-01-01
    1e-4 1E3 1e+3 1e .e3 . .5 -.5 5. +5 1.0 -0.0 1e999 1e-999 0.30000000000000004 9007199254740993.0
    00 08 010 089 0o10 -0o10 0x1F -0X1f 0x 0x_ 0b11 0x1p3 1_000 1__0 _1 1_ -_1 0_8 1_0.5 .5_5 ._5
    9223372036854775807 99999999999999999999999 0xFFFFFFFFFFFFFFFFF [a:1] a#b 2026-01-01T10:00:00Z
"""
VALUES = [
    *WORDS.split(),
    *("!!str 5", "! 5", "!!int '5'", "!!float 5", "!!bool yes", "!mine 5", "[1, null]"),
    *("a\tb", "\t5\t# c", "[1,\t2]", "a\xa0", "'\N{ROCKET}'", "|+\n    a\n", ">\n    a\n    b"),
    *("{y: 1, 010: 2}", "[&a 1, &a 2, *a]", "[&a {b: 1}, {<<: *a, c: 2}]", "{'<<': {a: 1}}"),
    *("{<<: {a: 1}, a: 2}", "{<<: [{a: 1}, {a: 2}]}", "{<<: {a: 1}, <<: {a: 2}}"),
]
ALIKE = [
    *(f"{HEAD}  v: {value}\n".encode() for value in VALUES),
    *(YAML.encode(each) for each in ("utf-8-sig", "utf-16")),
    f"\ufeff{YAML}".encode("utf-16-be"),
    *(YAML.replace("\n", ending).encode() for ending in ("\r\n", "\r\r\n")),
    YAML.removesuffix("\n").encode(),
    f"# a\n---\n{YAML}--- # b\n---\n\ufeff{YAML}...\n---".encode(),
    (JSON % r'["\ud83d\ude80 \ud83d \/", 1e-4, 1.0, true, "y", {"a"' "\n: 1}]").encode("utf-16"),
    (JSON % '"a\x85b \u2028 \x7f"').encode(),
    f"{JSON % 1}\n{JSON % 2}".encode(),
    f"{JSON % 1}\n---\n{YAML}".encode(),
    (JSON % '[010, "a\tb",]').encode(),
    f"apiVersion: v1\nkind: List\nitems: [{JSON % 1}, {JSON % 2}]".encode(),
]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    programs.install_conda()

    def specs(*contents):
        """None if it refuses them."""
        folder = tmp_path_factory.mktemp("kubectl")
        (folder / "config").touch()
        for index, content in enumerate(contents):
            (folder / f"{index:04}.yaml").write_bytes(content)
        command = ["patch", "--local", "-f", folder, "--type", "merge", "-p", "{}"]
        done = subprocess.run(
            [programs.BIN / "kubectl", *command, "-o", "json"],
            env={"KUBECONFIG": str(folder / "config"), "HOME": str(folder)},
            capture_output=True,
        )
        objects = b"[" + done.stdout.replace(b"\n}\n{", b"},{") + b"]"
        return None if done.returncode else [each["spec"] for each in json.loads(objects)]

    return specs


def test_files_mean_the_same(kubectl):
    ours = [each.data["spec"] for content in ALIKE for each in read_documents(content)]
    # As JSON, in which true is not 1, and 1.0 is not either.
    assert [json.dumps(each, sort_keys=True) for each in ours] == [
        json.dumps(each, sort_keys=True) for each in kubectl(*ALIKE)
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{HEAD}  v: .inf", "finite number"),
        (f"{HEAD}  v: !!bool maybe", "remove the tag"),
        (f"{HEAD}  v: [a?b]", "use quotes"),
        (f"{HEAD}  ~: 1", "name must be text"),
        (f"{HEAD}\tv: 1", "not tabs"),
        (f"{HEAD}  v: &a 1\n---\n{HEAD}  v: *a", "in the same document"),
        (f"%YAML 1.2\n---\n{YAML}", "remove this directive"),
        (f"{YAML}--- {JSON % 1}", "only a comment after ---"),
        (f"{YAML}\ufeff---\n{YAML}", "byte-order mark"),
    ],
)
def test_what_kubectl_refuses_is_refused(kubectl, text, said):
    assert kubectl(text.encode()) is None
    with pytest.raises(DocumentError, match=said):
        read_documents(text.encode())


@pytest.mark.parametrize(
    ("content", "kept", "said"),
    [
        (f"{HEAD}  v: 1\n  v: 2", 2, "given twice"),
        (f"{HEAD}  v: 1\n  <<: {{v: 2}}", 2, "put << first"),
        (f"{HEAD}  v: 1\n---\n{HEAD}  v: 2".replace("\n", "\r"), 1, "would miss this document"),
        (f"{HEAD}  v: é", "\ufffd", "save it as UTF-8"),
    ],
)
def test_what_kubectl_would_lose_in_silence_is_refused(kubectl, content, kept, said):
    assert kubectl(content.encode("latin-1")) == [{"v": kept}]
    with pytest.raises(DocumentError, match=said):
        read_documents(content.encode("latin-1"))
