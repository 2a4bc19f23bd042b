"""Stored records: their keys, their validation, and the values that are derived from them."""

import json

import pytest

from incommon.catalog.identity import PipelineIdentity
from incommon.catalog.manifest import InputFile, Manifest, Publication
from incommon.catalog.versions import get_version_id
from incommon.errors import Refusal
from incommon.records import CorruptRecordError
from incommon.storage.folder import FolderStorage


@pytest.fixture
def manifest():
    inputs = [InputFile("not-utf-8-\udcff", 1, "0")]
    change = Publication(2.5, "run pass 1")
    return Manifest("job", "2015-08-01", "run", "local", 1.5, {}, inputs, change=change)


def test_a_manifest_is_stored_under_its_declared_keys(tmp_path, manifest):
    manifest.save(FolderStorage(tmp_path), "output")
    document = json.loads((tmp_path / "output/_manifest.json").read_text())
    assert document["change"] == {"at": 2.5, "by": "run pass 1"}
    assert Manifest.load(FolderStorage(tmp_path), "output") == manifest


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"size": 1', '"size": "1"', r"Expected `int`, got `str` - at `\$.inputs\[0\].size`"),
        ('"local"', '"spark"', r"'spark' - at `\$.engine`"),
        ('"by"', '"author"', "unknown field `author`"),
        ('"run_id": "run",', "", "missing required field `run_id`"),
        ('"job":', "job:", "line 2"),
    ],
)
def test_a_corrupt_record_is_reported_with_its_file_and_key(tmp_path, manifest, old, new, expected):
    manifest.save(FolderStorage(tmp_path), "output")
    path = tmp_path / "output/_manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(CorruptRecordError, match=f"^{path} is corrupt: .*{expected}"):
        Manifest.load(FolderStorage(tmp_path), "output")


def test_a_later_format_is_not_reported_as_corrupt(tmp_path):
    (tmp_path / "_manifest.json").write_text('{"format_version": 99, "new_key": 1}')
    with pytest.raises(Refusal, match="written by a later release"):
        Manifest.load(FolderStorage(tmp_path), ".")


def test_hashes_of_records_equal_those_of_earlier_releases(manifest):
    assert get_version_id(manifest) == "f859d993"
    assert PipelineIdentity("dag", "/é.toml", "../é.toml", "in").takeover_code == "dag-788da6"
