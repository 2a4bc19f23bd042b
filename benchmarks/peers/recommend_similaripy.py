"""similaripy's RP3beta. The arguments are its k, alpha and beta."""

import similaripy
from shared_nearest import THREADS
from shared_recommend import TOP_K, run_peer


def recommend_items(links, neighbours, alpha, beta):
    options = {"verbose": False, "num_threads": THREADS}
    weights = similaripy.rp3beta(
        links.T, k=int(neighbours), alpha=float(alpha), beta=float(beta), **options
    )
    rows = similaripy.dot_product(links, weights, k=TOP_K, filter_cols=links, **options)
    is_scored = rows.data > 0
    return rows.row[is_scored], rows.col[is_scored], rows.data[is_scored]


run_peer(recommend_items)
