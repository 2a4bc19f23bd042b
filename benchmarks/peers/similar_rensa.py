"""`similar` with rensa's MinHash and LSH in batch calls, then an exact check."""

from rensa import RMinHash, RMinHashLSH
from shared import parse_arguments, read_sets, select_banding, write_similar

BATCH_SIZE = 1000  # The queries in one call: all candidates at once would not fit in memory

arguments = parse_arguments()
owners, sets = read_sets(arguments.log)
bands, rows = select_banding(arguments.threshold, len(owners))
sketches = RMinHash.from_token_sets(sets, bands * rows, 1)
index = RMinHashLSH(float(arguments.threshold), bands * rows, bands)


def find_candidates():
    # Querying as the index grows yields each pair once, not twice.
    for start in range(0, len(sketches), BATCH_SIZE):
        batch = sketches[start : start + BATCH_SIZE]
        index.insert_many(batch, start)
        yield from enumerate(index.query_all(batch), start)


write_similar(arguments.output, owners, sets, find_candidates(), arguments.threshold)
