"""Each algorithm against its fastest peer: the first cases of the other suites."""

from collections.abc import Iterator
from itertools import batched, islice

from benchmarks import against_allpairs, against_peers, nearest, recommend
from benchmarks.against_peers import Row


def compare_with_fastest_peers() -> Iterator[Row]:
    for row in islice(against_allpairs.compare_similar(), 2):
        work = f"similar, {row['work']} at {row['threshold']}"
        yield _make_row(
            work, {"time": row["incommon"]}, row | {"tool": "AllPairs", "time": row["AllPairs"]}
        )
    for name, rows in (
        ("relations", against_peers.compare_relations()),
        ("nearest", nearest.compare_nearest()),
    ):
        ours, theirs = next(batched(rows, 2, strict=True))
        yield _make_row(f"{name}, {ours['work']}", ours, theirs)
    # The peers are the three settings of RP3beta. The other libraries have a much lower recall.
    ours, *peers = islice(recommend.compare_peers(("Gowalla",)), 4)
    fastest = min(peers, key=lambda row: float(row["time"].split()[0]))
    yield _make_row("recommend, Gowalla", ours, fastest)


def _make_row(work: str, ours: Row, theirs: Row) -> Row:
    return {
        "work": work,
        "incommon": ours["time"],
        "peer": theirs["tool"],
        "peer's time": theirs["time"],
        "ratio": theirs["ratio"],
    }
