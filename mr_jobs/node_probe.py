"""The test job of `incommon doctor`, which reports the Python and the libraries on a node."""

import platform
import sys
from collections.abc import Iterator

from mrjob.protocol import RawValueProtocol

from mr_jobs.task import Task


class NodeProbe(Task):
    OUTPUT_PROTOCOL = RawValueProtocol

    def mapper(self, _key: None, _line: str) -> Iterator[tuple[str, None]]:
        # Each of these contains machine code, which an unsuitable node cannot load.
        import compression.zstd  # noqa: F401

        import mmh3  # noqa: F401
        import numba

        python = f"Python {platform.python_version()} at {sys.executable}"
        yield f"{python}, numba {numba.__version__}", None

    def reducer(self, description: str, _values: Iterator[None]) -> Iterator[tuple[None, str]]:
        yield None, description


if __name__ == "__main__":
    NodeProbe.run()
