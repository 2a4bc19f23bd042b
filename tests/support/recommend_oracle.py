"""Recommendations by dense NumPy and plain Python. It shares no code with the package."""

import math
import random
from collections import Counter

import numpy as np

# For each weight in a score: the package rounds a weight to six decimals.
WEIGHT_TOLERANCE = 0.6e-6


def generate_sets(owner_count=120, item_count=60, seed=0):
    """Overlapping communities of items, one item in most sets, and some degenerate owners."""
    generator = random.Random(seed)
    items = [f"应用{index}" if index % 7 == 0 else f"app{index}" for index in range(item_count)]
    sets = {"empty": set(), "isolated": {"unique"}}
    for index in range(owner_count):
        first = generator.randrange(item_count - 14)
        chosen = generator.sample(items[first : first + 15], generator.randint(1, 12))
        sets[f"user{index}"] = {*chosen, *["everywhere"] * (index % 10 > 0)}
    return sets


def fit_weights(sets, regularization=3.0, owner_discount=0.5, popularity_discount=0.12):
    """Return the sorted items, and the untruncated weights with a row for each source."""
    items = sorted(set().union(*sets.values()))
    links = np.array([[item in own for item in items] for own in sets.values() if own], float)
    sizes, popularity = links.sum(axis=1), links.sum(axis=0)
    owner_weights = sizes**-owner_discount
    weighted = links * (owner_weights / np.average(owner_weights, weights=sizes))[:, None]
    gram = weighted.T @ links
    penalty = regularization * popularity**0.4 * popularity.mean() ** 0.6
    initial = gram / (gram.diagonal() + penalty)[:, None]
    np.fill_diagonal(initial, 0)
    mean_predictions = weighted.T @ (links * (links @ initial)) / np.where(gram > 0, gram, 1)
    return items, initial / (1 + mean_predictions - initial) * popularity**-popularity_discount


def compute_contributions(sets, training_sets=None, item_neighbours=200, **settings):
    """Return {owner: {unowned item: {source: weight}}}."""
    items, weights = fit_weights(training_sets or sets, **settings)
    popularity = Counter(item for own in (training_sets or sets).values() for item in own)
    kept = {}
    for source, row in zip(items, weights, strict=True):
        ranked = sorted(
            zip(row, items, strict=True),
            key=lambda pair: (-round(pair[0], 6), -popularity[pair[1]], pair[1]),
        )
        kept[source] = [pair for pair in ranked[:item_neighbours] if round(pair[0], 6)]
    contributions = {owner: {} for owner in sets}
    for owner, own in sets.items():
        for source in own & kept.keys():
            for weight, target in kept[source]:
                if target not in own:
                    contributions[owner].setdefault(target, {})[source] = weight
    return contributions


def assert_rows_match(rows, contributions, top_k):
    """`rows` are (user, item, score, reason), in the order of the output."""
    assert {row[0] for row in rows} <= contributions.keys()
    for owner, candidates in contributions.items():
        own_rows = [row[1:] for row in rows if row[0] == owner]
        assert own_rows == sorted(own_rows, key=lambda row: (-row[1], row[0]))
        assert len({row[0] for row in own_rows}) == len(own_rows) == min(top_k, len(candidates))
        unlisted = dict(candidates)
        for item, score, reason in own_rows:
            weights = unlisted.pop(item)
            assert abs(score - sum(weights.values())) <= WEIGHT_TOLERANCE * len(weights)
            assert weights[reason] >= max(weights.values()) - 2 * WEIGHT_TOLERANCE
        for weights in unlisted.values():
            assert sum(weights.values()) <= own_rows[-1][1] + WEIGHT_TOLERANCE * len(weights)


def compute_metrics(rankings, training_sets, test_sets, top_k):
    """`test_sets` has a non-empty set for each owner to evaluate."""
    recalls, ndcgs, recommended = [], [], set()
    for owner, expected in test_sets.items():
        ranking = rankings.get(owner, [])[:top_k]
        gains = [1 / math.log2(rank + 2) for rank, item in enumerate(ranking) if item in expected]
        ideal_gain = sum(1 / math.log2(rank + 2) for rank in range(min(top_k, len(expected))))
        recalls.append(len(gains) / len(expected))
        ndcgs.append(sum(gains) / ideal_gain)
        recommended.update(ranking)
    coverage = len(recommended) / len(set().union(*training_sets.values()))
    return {"recall": np.mean(recalls), "ndcg": np.mean(ndcgs), "coverage": coverage}


def format_log(sets):
    return "".join(" ".join([owner, *sorted(items)]) + "\n" for owner, items in sets.items())
