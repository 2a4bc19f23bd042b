"""The expected rows of `nearest`, by comparing all pairs. It shares no code with the package."""

from collections import defaultdict
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache


def transpose_sets(sets):
    owners = defaultdict(set)
    for owner, items in sets.items():
        for item in items:
            owners[item].add(owner)
    return dict(owners)


@cache
def compute_score(measure, a, b, shared, item_count):
    """Return the score to 40 decimals, so that equal scores compare equal, or None."""
    with localcontext(prec=70):
        if measure == "llr":
            if shared * item_count <= a * b:
                return None
            not_a, not_b = item_count - a, item_count - b
            cells = [
                (shared, a * b),
                (a - shared, a * not_b),
                (b - shared, not_a * b),
                (not_a - b + shared, not_a * not_b),
            ]
            value = 2 * sum(n * (Decimal(n * item_count) / m).ln() for n, m in cells if n)
        else:
            root = Decimal(a * b).sqrt()
            value = (
                Decimal(shared) / {"cosine": root, "jaccard": a + b - shared, "count": 1}[measure]
            )
        return round(value, 40)


def find_neighbours(sets, top_k=10, measure="cosine", min_common=1, against=None, min_jaccard=0):
    """Return (id, other, score, shared), by id and then best first."""
    others = sets if against is None else against
    item_count = len(set().union(*sets.values(), *others.values()))
    rows = []
    for owner in sorted(sets, key=str.encode):
        items, candidates = sets[owner], []
        for other, other_items in others.items():
            shared = len(items & other_items)
            if other == owner or shared < min_common:
                continue
            if min_jaccard and Fraction(shared, len(items | other_items)) < min_jaccard:
                continue
            if (
                value := compute_score(measure, len(items), len(other_items), shared, item_count)
            ) is not None:
                candidates.append((owner, other, value, shared))
        rows += sorted(candidates, key=lambda row: (row[2].copy_negate(), row[1].encode()))[:top_k]
    return rows


def format_lines(rows):
    return [f"{owner}\t{other}\t{value:.6f}\t{shared}" for owner, other, value, shared in rows]
