"""The configuration that the launcher sends to the staging job's tasks, and their results.

The configuration is pickled: a task may trust it, since the task's code has the same origin. A
result is plain data, so that a node cannot make the Airflow worker run code.
"""

import dataclasses
import enum
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from compression import zstd
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import msgspec
import numpy as np

from incommon.config.reading import ReadOptions
from incommon.engines.planner import PartitionStatistics
from incommon.engines.sinks import PartitionSink
from incommon.errors import RetryableError
from incommon.formats.parsers.text import TextParser
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.splits import RowGroupSplit

CONFIG_FILE = "config"  # in each task's working directory
RESULTS_DIRECTORY = "results"  # in the job's output, beside one directory for each sink's index


class SplittableFile(NamedTuple):
    """A large text file, of which Hadoop gives each mapper a range of lines."""

    name: str
    size: int
    parser: TextParser


class WholeFiles(NamedTuple):
    """Files that one mapper downloads. `sizes` is by name, and `urls` hold their concatenation.

    With `row_groups` there is one Parquet or ORC file, of which the mapper parses only those.
    """

    sizes: dict[str, int]
    urls: list[str]
    row_groups: RowGroupSplit | None = None


type MapInput = SplittableFile | WholeFiles


@dataclass(frozen=True)
class StagingTaskConfig:
    """What every task needs.

    map_inputs        in input order, each under the path of the job input that represents it
    read_options      None if the files are `_sets`
    qualified_names   the input's setting names, for messages
    sample_interval   every reducer first receives one owner in this many
    partition_size    the maximum `estimated_size` of a staged file
    item_sketch_size  the capacity of the sketch that counts distinct items
    """

    map_inputs: dict[str, MapInput]
    read_options: ReadOptions | None
    redact_lines: bool
    qualified_names: dict[str, str]
    sinks: list[PartitionSink]
    sample_interval: int
    partition_size: float
    item_sketch_size: int

    def serialize(self) -> bytes:
        return zstd.compress(pickle.dumps(self, protocol=5), level=1)

    @staticmethod
    def deserialize(data: bytes) -> StagingTaskConfig:
        config: StagingTaskConfig = pickle.loads(zstd.decompress(data))
        return config


class Checksum(NamedTuple):
    size: int
    sha256: str


class MapperResult(NamedTuple):
    """Describes the job input `path` from the byte `start`. `checksums` has each file read."""

    path: str
    start: int
    read_report: ReadReport | None
    checksums: list[Checksum]
    line_count: int
    refusal: str
    is_invalid_split: bool


class ReducerResult(NamedTuple):
    """The statistics of each sink, and the serialized `MapperResult`s that the reducer forwards."""

    statistics: list[PartitionStatistics]
    mapper_results: list[bytes]


def serialize_result(result: MapperResult | ReducerResult) -> bytes:
    return zstd.compress(msgspec.msgpack.encode(_to_tree(result)), level=1)


def deserialize_result[T](data: bytes, result_type: type[T]) -> T:
    """Rebuild a result. This imports nothing, and creates only builtin values and our records."""
    try:
        result = _from_tree(msgspec.msgpack.decode(zstd.decompress(data)))
        if not isinstance(result, result_type):
            raise TypeError(f"expected {result_type.__name__}")
    except (ValueError, TypeError, LookupError, AttributeError, zstd.ZstdError) as error:
        raise RetryableError(f"a staging task sent an invalid result: {error}") from None
    return result


# A tree is a scalar or a list [tag, *children]. A tag is a key here, or names one of our records.
_DECODERS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "Counter": lambda pairs: Counter(dict(pairs)),
    "Fraction": lambda ratio: Fraction(*map(int, ratio)),
    "str": lambda values: values[0].decode(errors="surrogatepass"),
    "int": lambda values: int(values[0]),
    # `frombuffer` refuses a dtype that holds objects.
    "ndarray": lambda values: np.frombuffer(bytearray(values[0]), values[1]).reshape(values[2]),
}


def _to_tree(value: Any) -> Any:
    value_type, children = type(value), list[Any]()
    tag = f"{value_type.__module__}:{value_type.__name__}"
    if value_type.__module__.startswith("incommon."):
        if isinstance(value, enum.Enum):
            children = [value.value]
        elif isinstance(value, str | tuple):
            children = [str(value)] if isinstance(value, str) else list(value)
        else:
            children = [getattr(value, name) for name in _get_field_names(value_type)]
        return [tag, *map(_to_tree, children)]
    match value:
        case np.generic():
            return _to_tree(value.item())
        case str() if not value.isascii():  # a file name may have surrogates
            return ["str", value.encode(errors="surrogatepass")]
        case int() if abs(value) >> 63:
            return ["int", str(value)]
        case None | int() | float() | str() | bytes():
            return value
        case np.ndarray():
            children = [value.tobytes(), value.dtype.str, value.shape]
        case Fraction():
            children = list(value.as_integer_ratio())
        case dict():
            children = list(value.items())
        case list() | tuple() | set() | frozenset():
            children = list(value)
        case _:
            raise TypeError(f"a staging task cannot send a {tag}")
    return [value_type.__name__, *map(_to_tree, children)]


def _from_tree(tree: Any) -> Any:
    if not isinstance(tree, list):
        return tree
    tag, values = tree[0], list(map(_from_tree, tree[1:]))
    if tag in _DECODERS:
        return _DECODERS[tag](values)
    module, _, name = tag.partition(":")
    record_type = vars(sys.modules[module])[name]
    if not (module.startswith("incommon.") and record_type.__module__ == module):
        raise TypeError(f"{tag} is not a record")
    if issubclass(record_type, enum.Enum):
        return record_type(*values)
    if issubclass(record_type, str):
        return str.__new__(record_type, *values)
    if issubclass(record_type, tuple):
        return tuple.__new__(record_type, values)
    fields = dict(zip(_get_field_names(record_type), values, strict=True))
    if issubclass(record_type, msgspec.Struct):
        return record_type(**fields)
    record = object.__new__(record_type)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def _get_field_names(record_type: Any) -> tuple[str, ...]:
    """Raise TypeError unless `record_type` is a Struct or a dataclass."""
    if issubclass(record_type, msgspec.Struct):
        return tuple(record_type.__struct_fields__)
    return tuple(field.name for field in dataclasses.fields(record_type))
