"""implicit's models. The arguments are `als` and its factors, or `cosine` or `bm25` and its K."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from shared_recommend import TOP_K, run_peer
from threadpoolctl import threadpool_limits


def recommend_items(links, name, size):
    links.sort_indices()
    with threadpool_limits(1, "blas"):  # as implicit advises: it has its own threads
        if name == "als":
            model = AlternatingLeastSquares(int(size), regularization=20, alpha=20, random_state=0)
        else:
            model = {"cosine": CosineRecommender, "bm25": BM25Recommender}[name](int(size))
            links = links.astype(np.float64)
        model.fit(links, show_progress=False)
    items, scores = model.recommend(np.arange(links.shape[0]), links, N=TOP_K)
    users, ranks = np.nonzero(items >= 0)
    return users, items[users, ranks], scores[users, ranks]


run_peer(recommend_items)
