"""`similar` with datasketch's MinHash and LSH, then an exact check."""

from datasketch import MinHash, MinHashLSH
from mmh3 import mmh3_32_uintdigest
from shared import parse_arguments, read_sets, select_banding, write_similar

arguments = parse_arguments()
owners, sets = read_sets(arguments.log)
bands, rows = select_banding(arguments.threshold, len(owners))
index = MinHashLSH(num_perm=bands * rows, params=(bands, rows))


def find_candidates():
    # The generator shares one set of permutations, and mmh3 is faster than the default SHA-1.
    sketches = MinHash.generator(sets, num_perm=bands * rows, hashfunc=mmh3_32_uintdigest)
    # Querying before inserting yields each pair once, not twice.
    for owner, sketch in enumerate(sketches):
        yield owner, index.query(sketch)
        index.insert(owner, sketch, check_duplication=False)


write_similar(arguments.output, owners, sets, find_candidates(), arguments.threshold)
