import gzip
import io
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from isotune.schema.text import NotText, decoded, open_text, unzipped, without_lone_surrogates

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"))


@given(TEXTS, st.integers(0, 5))
def test_utf8_is_never_misread_however_short_or_padded_with_zeros(text, zeros):
    padded = text + "\0" * zeros
    assert decoded(padded.encode()) == padded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@given(TEXTS.filter(bool))
def test_a_byte_order_mark_names_the_encoding_and_is_dropped(encoding, text):
    assert decoded(f"\ufeff{text}".encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_json_needs_no_byte_order_mark(encoding):
    assert decoded('{"é": 1}'.encode(encoding), is_json=True) == '{"é": 1}'


@pytest.mark.parametrize("layout", ["<3h", ">3h", "<3i", "<3f"])
def test_an_array_of_numbers_is_not_taken_for_text(layout):
    with pytest.raises(NotText, match="save it as UTF-8"):
        decoded(struct.pack(layout, 100, 200, 300))


def test_a_legacy_encoding_is_refused_with_its_line():
    with pytest.raises(NotText, match="not UTF-8 text at line 3"):
        decoded("a\nb\né\n".encode("cp1252"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_stream_is_unzipped_by_its_content(pack):
    file = io.BytesIO(pack("é\r\n".encode("utf-16")))
    assert open_text(unzipped(file)).read() == "é\r\n"


@given(st.text(st.sampled_from("\\ud8a\ud83d\ude80")))
def test_only_lone_surrogates_are_replaced(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(without_lone_surrogates(json.dumps(text))) == expected
