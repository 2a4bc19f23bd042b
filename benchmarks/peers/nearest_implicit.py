"""The kernel of implicit's CosineRecommender. It cannot search one matrix against another."""

import numpy as np
from implicit.nearest_neighbours import all_pairs_knn
from shared_nearest import THREADS, normalize_rows, run_peer


def find_top_k(queries, candidates, top_k):
    columns = normalize_rows(queries).astype(np.float64).T.tocsr()
    return all_pairs_knn(columns, top_k, show_progress=False, num_threads=THREADS)


run_peer(find_top_k)
