"""Brute-force reference implementations in plain Python. Nothing here imports incommon."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import combinations

import mmh3


def merge_lines(lines):
    sets = defaultdict(set)
    for owner, items in lines:
        sets[owner].update(items)
    return dict(sets)


def compute_jaccard_scores(sets):
    """Return the similarity of each pair of owners that share an item."""
    pairs = ((a, b) for a, b in combinations(sorted(sets), 2) if not sets[a].isdisjoint(sets[b]))
    return {(a, b): Fraction(len(sets[a] & sets[b]), len(sets[a] | sets[b])) for a, b in pairs}


def compute_signature(items, row_count, hash_type="murmur", seed=1):
    hashes = [mmh3.hash(item.encode(), signed=False) for item in items]
    signature, prime = [], 2**31 - 1
    for row in range(row_count):
        a, b = (mmh3.hash(f"{name}{row}", seed, signed=False) for name in "ab")
        if hash_type == "linear":
            signature.append(min(((a % (prime - 1) + 1) * x + b) % prime for x in hashes))
        else:
            signature.append(min((x ^ b) * (a | 1) % 2**32 for x in hashes))
    return signature


def compute_minhash_estimates(sets, row_count, hash_type="murmur"):
    """Textbook MinHash: emit every pair under each (row, value), and count each pair."""
    owners_by_key = defaultdict(list)
    for owner in sorted(owner for owner in sets if sets[owner]):
        for key in enumerate(compute_signature(sets[owner], row_count, hash_type)):
            owners_by_key[key].append(owner)
    counts = Counter(pair for owners in owners_by_key.values() for pair in combinations(owners, 2))
    return {pair: Fraction(count, row_count) for pair, count in counts.items()}


def select_pairs(scores, threshold):
    threshold = Fraction(str(threshold))
    return [pair for pair, score in scores.items() if score >= threshold]


def make_similar_rows(scores, threshold, top_k=None):
    pairs = select_pairs(scores, threshold)
    if top_k is None:
        return sorted(_format_row(scores[pair], *pair) for pair in pairs)
    matches = defaultdict(list)
    for a, b in pairs:
        matches[a].append((-scores[a, b], b))
        matches[b].append((-scores[a, b], a))
    return sorted(_format_row(-key, a, b) for a in matches for key, b in sorted(matches[a])[:top_k])


def compute_similar_rows(lines, threshold, top_k=None):
    return make_similar_rows(compute_jaccard_scores(merge_lines(lines)), threshold, top_k)


def make_group_rows(pairs, owners=(), min_size=2):
    """Return the rows of the connected components of `pairs`, and of any isolated `owners`."""
    groups = {owner: {owner} for owner in owners}
    for pair in pairs:
        small, large = sorted((groups.setdefault(owner, {owner}) for owner in pair), key=len)
        if small is not large:
            large |= small
            groups |= dict.fromkeys(small, large)
    members = ((owner, group) for owner, group in groups.items() if len(group) >= min_size)
    return sorted(f"{min(group)}\t{len(group)}\t{owner}" for owner, group in members)


def compute_group_rows(lines, threshold, min_size=2):
    sets = merge_lines(lines)
    pairs = select_pairs(compute_jaccard_scores(sets), threshold)
    return make_group_rows(pairs, filter(sets.get, sets), min_size)


def make_relation_rows(sets, min_common=1):
    owners = defaultdict(list)
    for owner in sorted(sets):
        for pair in combinations(sorted(sets[owner]), 2):
            owners[pair].append(owner)
    pairs = (pair for pair in owners if len(owners[pair]) >= min_common)
    return sorted(f"{a}\t{b}\t{','.join(owners[a, b])}" for a, b in pairs)


def _format_row(score, a, b):
    units, millionths = divmod(round((1 - score) * 10**6), 10**6)
    return f"{units}.{millionths:06d}\t{a}\t{b}"
