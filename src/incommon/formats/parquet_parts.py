"""The pyarrow calls of `results`. They are separate because importing pyarrow loads numpy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from incommon.storage.contract import Storage
from incommon.storage.ranges import RangeStream


@contextmanager
def open_parquet(storage: Storage, path: str) -> Iterator[Any]:
    """Yield a `ParquetFile` that fetches only what is read. Corruption raises ValueError."""
    if not (info := storage.stat(path)):
        raise FileNotFoundError(f"there is no {storage.get_url(path)}")
    try:
        source = RangeStream(partial(storage.read, path), info.size)
        with pyarrow.parquet.ParquetFile(source, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        # Arrow reports a corrupt page as an OSError too, but without an errno.
        if getattr(error, "errno", None):
            raise
        raise ValueError(f"{storage.get_url(path)}: {error}") from None


def filter_by_id(table: Any, columns: Sequence[str | int], id: str) -> Any:
    """Return the rows of a table or record batch that have `id` in any of `columns`."""
    import pyarrow.compute as pc

    # Built from buffers, because Arrow imports pandas before it converts a Python value.
    offsets = pa.py_buffer(bytes(4) + len(id.encode()).to_bytes(4, "little"))
    scalar = pa.StringArray.from_buffers(1, offsets, pa.py_buffer(id.encode()))[0]
    return table.filter(reduce(pc.or_, (pc.equal(table[column], scalar) for column in columns)))
