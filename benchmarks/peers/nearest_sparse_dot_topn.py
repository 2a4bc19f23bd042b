"""sparse_dot_topn's top-k product of the L2-normalized rows."""

from shared_nearest import THREADS, normalize_rows, run_peer
from sparse_dot_topn import sp_matmul_topn


def find_top_k(queries, candidates, top_k):
    queries = normalize_rows(queries)
    columns = (queries if candidates is None else normalize_rows(candidates)).T.tocsr()
    return sp_matmul_topn(queries, columns, top_k, sort=True, n_threads=THREADS)


run_peer(find_top_k)
