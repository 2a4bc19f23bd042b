"""A staging task's result is data: it survives the round trip, and cannot name code."""

import pickle
import sys
from collections import Counter
from compression import zstd
from fractions import Fraction

import msgspec
import numpy as np
import pytest

from incommon.engines.hadoop.staging.messages import (
    ReducerResult,
    deserialize_result,
    serialize_result,
)
from incommon.engines.planner import JobPlanner
from incommon.errors import RetryableError
from incommon.registry import ALGORITHMS
from incommon.sets.collection import SetCollection
from tests.support import oracles
from tests.support.algorithms import generate_set_lines


def round_trip(value):
    return deserialize_result(serialize_result(ReducerResult([value], [])), ReducerResult)[0][0]


@pytest.mark.parametrize(
    "value",
    [
        [None, True, -1, 2**64 + 1, float("inf"), b"\0", "应用", "file\udcff"],
        {(1, "a"): frozenset({2**63}), "list": {3}},
        Counter(zero=0),
        Fraction(-1, 3),
    ],
    ids=["scalars", "containers", "Counter", "Fraction"],
)
def test_builtin_values_keep_their_type(value):
    assert repr(round_trip(value)) == repr(value)


def test_an_array_keeps_its_dtype_and_shape_and_is_writable():
    array = np.arange(6, dtype=np.uint32).reshape(2, 3).T
    np.testing.assert_array_equal(result := round_trip(array), array, strict=True)
    assert result.flags.writeable


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda each: f"{each.name} of {each.of}")
def test_every_algorithms_statistics_give_the_same_plan_after_a_round_trip(algorithm):
    planner = JobPlanner.from_options(algorithm.load_computation(), algorithm.options_type(), False)
    sets = SetCollection.from_mapping(oracles.merge_lines(generate_set_lines(100)))
    first, second = (planner.process_partition(part)[1] for part in sets.split_by_partition(2))
    received = round_trip(first).merge(round_trip(second))
    assert planner.make_plan(received, []) == planner.make_plan(first.merge(second), [])


@pytest.mark.parametrize(
    "tree",
    [
        ["subprocess:Popen"],
        ["incommon.engines.planner:replace"],
        ["incommon.engines.planner:read_ids", "path"],
        ["incommon.storage.folder:FolderStorage", "path"],
        ["incommon.never_imported:Record"],
        ["ndarray", bytes(8), "O", ["tuple", 1]],
    ],
    ids=["foreign class", "imported name", "function", "not a record", "new module", "objects"],
)
def test_a_result_that_is_not_data_is_rejected(tree):
    modules = set(sys.modules)
    tag = f"{ReducerResult.__module__}:ReducerResult"
    with pytest.raises(RetryableError, match="invalid result"):
        deserialize_result(zstd.compress(msgspec.msgpack.encode([tag, tree, None])), ReducerResult)
    assert set(sys.modules) == modules


def test_a_pickle_is_rejected():
    with pytest.raises(RetryableError, match="invalid result"):
        deserialize_result(zstd.compress(pickle.dumps(ReducerResult([], []))), ReducerResult)
