"""Writing `_sets`, reading it whole, and looking up ids in it."""

import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from incommon.errors import Refusal
from incommon.formats.packed_sets import deserialize_sets, read_staged_sets, serialize_sets
from incommon.formats.results import format_part_name
from incommon.formats.staged_sets import StagedSets
from incommon.sets.collection import SetCollection
from incommon.storage.folder import FolderStorage
from tests.support import oracles
from tests.support.algorithms import generate_set_lines

ANY_ID = st.text("#\";, \\'\x1b\u2028\xa0\ufeffa中😀", min_size=1, max_size=4)


def write_sets(directory, sets, file_count):
    staged, index = StagedSets(FolderStorage(Path(directory)), "day"), []
    for partition in SetCollection.from_mapping(sets).split_by_partition(file_count):
        lines, file_index = serialize_sets(partition)
        staged.storage.write(staged.get_path(format_part_name(len(index))), lines)
        index.append(file_index)
    staged.write_index(index)
    return staged


def assert_contains(staged, sets, query_ids):
    expected, items = {owner: sorted(sets[owner]) for owner in sets}, set().union(*sets.values())
    loaded = read_staged_sets(staged)
    owners = map(loaded.owners.get_string, range(len(loaded)))
    codes = map(loaded.item_codes.get_list, range(len(loaded)))
    lists = (list(map(loaded.items.get_string, item_codes)) for item_codes in codes)
    assert dict(zip(owners, lists, strict=True)) == dict(staged) == expected
    assert staged.find_ids(query_ids, False) == sets.keys() & query_ids
    assert staged.find_ids(query_ids, True) == (sets.keys() | items) & set(query_ids)
    for id in query_ids:
        assert staged.get_items(id) == expected.get(id)
        assert dict(staged.find_owners(id)) == {o: expected[o] for o in sets if id in sets[o]}
        for prefix in (id, id[:-1]):
            for complete, ids in ((staged.complete_owner, sets), (staged.complete_item, items)):
                assert complete(prefix, 3) == sorted(i for i in ids if i.startswith(prefix))[:3]


@given(st.dictionaries(ANY_ID, st.sets(ANY_ID, max_size=5)), ANY_ID, st.integers(1, 3))
def test_any_id_round_trips(sets, other_id, file_count):
    with tempfile.TemporaryDirectory() as directory:
        query_ids = [other_id, *list(sets)[:3], *sorted(set().union(*sets.values()))[:3]]
        assert_contains(write_sets(directory, sets, file_count), sets, query_ids)


def test_many_blocks_and_three_byte_codes(tmp_path):
    sets = {f"u{n}": {f"i{n * k % 70_001}" for k in range(n % 9)} for n in range(40_000)}
    sets |= {"hub": {f"i{n}" for n in range(70_001)}}
    staged = write_sets(tmp_path, sets, 1)
    assert len(staged.files[0].owners) > 3
    boundary_ids = [*staged.files[0].owners, *staged.files[0].items[-2:]]
    assert_contains(staged, sets, [*boundary_ids, "i0", "i9999", "u9999", "a", "z"])


def test_truncation_and_flipped_bits_are_detected():
    sets = SetCollection.from_mapping(oracles.merge_lines(generate_set_lines(300)))
    lines, _ = serialize_sets(sets)
    data = b"".join(lines)
    assert not set(b"\r\n") & set(b"".join(line[:-1] for line in lines))
    flipped = [data[:n] + bytes([data[n] ^ 4]) + data[n + 1 :] for n in range(9, len(data), 97)]
    for corrupt in (b"".join(lines[:-1]), b"".join(lines[1:]), data[:-9], *flipped):
        with pytest.raises(Refusal, match="the file is damaged"):
            deserialize_sets("the file", io.BytesIO(corrupt))
