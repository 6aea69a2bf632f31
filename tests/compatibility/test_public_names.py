"""A program or manifest that was written against a release keeps working."""

import json

import pytest

from tests.support import releases
from tests.support.runs import REPOSITORY

KINDS = ["fields", "flags", "JSON keys", "routes", "metrics", "chart values"]
KINDS += ["Python names", "entry points"]


@pytest.fixture(scope="module", params=releases.RELEASES)
def names(request, tmp_path_factory):
    """Those of the release, and today's."""
    released = (releases.FIXTURES / request.param / "public-names.json").read_text()
    folder = tmp_path_factory.mktemp("names")
    return json.loads(released), releases.public_names(request.param, REPOSITORY, {}, folder)


@pytest.mark.parametrize("kind", KINDS)
def test_no_released_name_has_gone(names, kind):
    released, today = names
    assert released[kind]
    assert sorted(set(released[kind]) - set(today[kind])) == []
