"""MinHash signatures, and locality-sensitive hashing of their bands into bucket keys."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import mmh3
import numpy as np

from incommon.algorithms.similar.options import JoinOptions
from incommon.algorithms.similar.plan import JoinPlan
from incommon.config.option_style import format_options
from incommon.errors import Refusal
from incommon.jit.arrays import Int32Array, ListArray, UInt32Array, UInt64Array
from incommon.jit.bits import GOLDEN_RATIO, PREFETCH_DISTANCE, i64, prefetch, u32, u64
from incommon.jit.kernel import inline_kernel, kernel
from incommon.jit.parallel import parallel_map
from incommon.sets.collection import SetCollection
from incommon.sets.lists import get_list

PRIME = 2**31 - 1
MAX_BANDS, MAX_BAND_ROWS = 4096, 32
ROWS_PER_PASS = 192  # signature rows per pass over the sets: whole SIMD vectors, few keys in memory

# The costs of one owner in one band, in nanoseconds, measured on Zipf-distributed items.
BAND_COST, ROW_COST, COLLISION_COST = 15.0, 1.0, 0.5
# Two unrelated sets collide in a band of r rows with probability about SCALE * BASE ** r.
COLLISION_SCALE, COLLISION_BASE = 0.3, 0.16
# Above this many owners, the keys of further bands cost Hadoop's shuffle more than they save.
MAX_MODELED_OWNERS = 10_000_000
# This many keys take negligible time, so a small input gets up to twice the required bands.
NEGLIGIBLE_KEY_COUNT = 1_000_000


class Banding(NamedTuple):
    bands: int
    rows: int

    def compute_miss_probability(self, similarity: float) -> float:
        """Return the probability that a pair of this `similarity` collides in no band."""
        return (1 - similarity**self.rows) ** self.bands

    def estimate_cost(self, owner_count: int) -> float:
        """Return nanoseconds per owner. More rows need more bands, but cause fewer collisions."""
        pair_count = min(owner_count, MAX_MODELED_OWNERS) / 2
        collisions = pair_count * COLLISION_SCALE * COLLISION_BASE**self.rows
        return self.bands * (BAND_COST + self.rows * ROW_COST + collisions * COLLISION_COST)


class HashFamily(NamedTuple):
    """One hash function per signature row. Its argument x is the MurmurHash3 of an item's id.

    Row i is `(a[i] * x + b[i]) % modulus`. If `modulus` is 0, it is `(x ^ b[i]) * a[i]` modulo
    2**32: x is already uniform, so a permutation is enough.
    """

    a: UInt32Array
    b: UInt32Array
    modulus: int


def select_banding(options: JoinOptions, owner_count: int) -> Banding:
    """Return the cheapest banding. It depends only on the arguments, so all engines agree."""
    if options.method == "estimate":
        # By the pigeonhole principle, a pair with d differing rows agrees in one of d + 1 bands.
        bands = options.num_hashes - count_required_rows(options) + 1
        return Banding(bands, options.num_hashes // bands)
    bandings = (Banding(_count_bands(options, rows), rows) for rows in range(1, MAX_BAND_ROWS + 1))
    if not (feasible := [banding for banding in bandings if banding.bands <= MAX_BANDS]):
        cause = f"a threshold of {float(options.threshold)} is too low for MinHash"
        raise Refusal(f"{cause}: use {format_options(method='exact')}")
    bands, rows = min(feasible, key=lambda banding: banding.estimate_cost(owner_count))
    return Banding(min(max(bands, NEGLIGIBLE_KEY_COUNT // max(owner_count, 1)), 2 * bands), rows)


def count_required_rows(options: JoinOptions) -> int:
    """Return the number of rows in which two signatures must agree under the method `estimate`."""
    return math.ceil(options.threshold * options.num_hashes)


def _count_bands(options: JoinOptions, rows: int) -> int:
    """Return the fewest bands that find a pair at the threshold with probability `recall`."""
    if (probability := float(options.threshold) ** rows) == 1:
        return 1
    return math.ceil(math.log(1 - options.recall) / math.log1p(-max(probability, 1e-12)))


def make_hash_family(options: JoinOptions, first_row: int, row_count: int) -> HashFamily:
    rows = range(first_row, first_row + row_count)
    a, b = (
        np.array([mmh3.hash(f"{name}{row}", options.seed, signed=False) for row in rows], np.uint32)
        for name in "ab"
    )
    if options.hash_type == "linear":
        return HashFamily(a % u32(PRIME - 1) + u32(1), b % u32(PRIME), PRIME)
    return HashFamily(a | u32(1), b, 0)  # multiplication by an odd factor is a bijection


def compute_signatures(
    item_codes: ListArray, hashes: UInt32Array, set_indices: Int32Array, family: HashFamily
) -> UInt32Array:
    """Return uint32[set_indices, rows]: each function's minimum over a set's item `hashes`."""
    out = np.empty((len(set_indices), len(family.a)), np.uint32)
    _fill_signatures(item_codes, hashes, set_indices, family, out)
    return out


def compute_signature(items: list[str], options: JoinOptions) -> list[int]:
    """Return the signature of one set under the method `estimate`."""
    hashes = np.array([mmh3.hash(item.encode(), signed=False) for item in items], np.uint32)
    item_codes = ListArray(np.array([0, len(items)]), np.arange(len(items), dtype=np.int32))
    family = make_hash_family(options, 0, options.num_hashes)
    return list(compute_signatures(item_codes, hashes, np.zeros(1, np.int32), family)[0].tolist())


def make_signature_sets(sets: SetCollection, options: JoinOptions) -> tuple[ListArray, UInt32Array]:
    """Return each signature as a set of (row, value) items, and the hashes of those items.

    The intersection of two such sets is then the rows in which the signatures agree.
    """
    all_sets = np.arange(len(sets), dtype=np.int32)
    family = make_hash_family(options, 0, options.num_hashes)
    signatures = compute_signatures(sets.item_codes, sets.item_hashes, all_sets, family)
    codes, hashes, code_count = np.empty(signatures.shape, np.int32), [], 0
    encoded_rows = parallel_map(partial(np.unique, return_inverse=True), signatures.T)
    for row, (values, row_codes) in enumerate(encoded_rows):
        codes[:, row], code_count = row_codes + code_count, code_count + len(values)
        hashes.append(values + family.b[row])
    offsets = np.arange(len(sets) + 1) * options.num_hashes
    return ListArray(offsets, codes.ravel()), np.concatenate(hashes)


def make_bands(
    sets: SetCollection, set_indices: Int32Array, plan: JoinPlan[Any]
) -> Iterator[UInt64Array]:
    """Yield the postings of each band: one for each of `set_indices`, in that order."""
    banding = select_banding(plan.options, plan.population)
    batch_size = plan.tuning.signature_batch_sets
    hashes, low_bits = sets.item_hashes, set_indices.astype(np.uint64)
    bands_per_pass = max(ROWS_PER_PASS // banding.rows, 1)
    key_buffer = np.empty((min(bands_per_pass, banding.bands), len(set_indices)), np.uint32)

    def fill_keys(family: HashFamily, keys: UInt32Array, start: int) -> None:
        batch = set_indices[start : start + batch_size]
        signatures = compute_signatures(sets.item_codes, hashes, batch, family)
        _hash_bands(signatures, banding.rows, keys, start)

    for first_band in range(0, banding.bands, bands_per_pass):
        keys = key_buffer[: banding.bands - first_band]
        row_count = -(-len(keys) * banding.rows // 64) * 64  # padding avoids a remainder loop
        family = make_hash_family(plan.options, first_band * banding.rows, row_count)
        list(parallel_map(partial(fill_keys, family, keys), range(0, len(set_indices), batch_size)))
        for band_keys in keys:
            postings = np.left_shift(band_keys, 32, dtype=np.uint64)
            postings |= low_bits
            yield postings


@kernel
def _hash_bands(signatures: UInt32Array, rows: int, out: UInt32Array, start: int) -> None:
    """Hash each band of `rows` values of signature i into `out[band, start + i]`."""
    for index in range(len(signatures)):
        signature = signatures[index]
        for band in range(len(out)):
            key = u64(0)
            for row in range(rows):
                key = (key + u64(signature[u64(band * rows + row)])) * GOLDEN_RATIO
            out[band, u64(start + index)] = key >> u64(32)


@kernel
def _fill_signatures(
    item_codes: ListArray,
    hashes: UInt32Array,
    set_indices: Int32Array,
    family: HashFamily,
    out: UInt32Array,
) -> None:
    for position, set_index in enumerate(set_indices):
        signature, items = out[position], get_list(item_codes, set_index)
        for row in range(len(signature)):
            signature[row] = 0xFFFFFFFF
        if family.modulus:
            for item in items:
                _update_linear(signature, family, i64(hashes[item]) % family.modulus)
            continue
        # Four items per pass save loads and stores of the rows. A repeat changes no minimum.
        last, ahead = len(items) - 1, item_codes.offsets[set_index] + 2 * PREFETCH_DISTANCE
        for index in range(0, len(items), 4):
            for upcoming in item_codes.values[ahead + index :][:4]:
                prefetch(hashes, upcoming)
            w, x = hashes[items[index]], hashes[items[min(index + 1, last)]]
            y, z = hashes[items[min(index + 2, last)]], hashes[items[min(index + 3, last)]]
            _update_murmur(signature, family, w, x, y, z)


@inline_kernel
def _update_murmur(out: UInt32Array, family: HashFamily, w: int, x: int, y: int, z: int) -> None:
    for row in range(len(out)):
        a, b = family.a[row], family.b[row]
        wx, yz = min(u32((w ^ b) * a), u32((x ^ b) * a)), min(u32((y ^ b) * a), u32((z ^ b) * a))
        out[row] = min(out[row], min(wx, yz))


@inline_kernel
def _update_linear(out: UInt32Array, family: HashFamily, x: int) -> None:
    """Integer division does not vectorize, so a float gives the quotient, to within 1."""
    modulus = family.modulus
    inverse = 1.0 / modulus
    for row in range(len(out)):
        value = i64(family.a[row]) * x + i64(family.b[row])
        value -= i64(value * inverse) * modulus
        value += modulus * (value < 0) - modulus * (value >= modulus)
        out[row] = min(out[row], u32(value))
