"""similaripy's cosine, with its default block size."""

import similaripy
from shared_nearest import THREADS, run_peer


def find_top_k(queries, candidates, top_k):
    columns = None if candidates is None else candidates.T
    return similaripy.cosine(queries, columns, top_k, verbose=False, num_threads=THREADS)


run_peer(find_top_k)
