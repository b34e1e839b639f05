"""Decoding, counting and multiplying genotypes that are packed four to a byte.

`packed` has a row of bytes for each variant. A byte holds four codes, low bits first:
0 for two copies of allele 1, 1 for a missing call, 2 for one copy and 3 for none.
`places` lists the bytes of a row that hold a wanted sample.
"""

import numpy as np
from numpy.typing import NDArray

from robustsparse.arrays import Bools, Floats, Ints, Words
from robustsparse.runtime.alignment import CACHE_LINE
from robustsparse.runtime.jit import inlined, kernel, leaf

Bytes = NDArray[np.uint8]

# The lookups that one loop adds up, and the bytes of a variant that are copied at once.
FUSED, SLAB = 8, 256
# The most roundings that a term of `add_products` meets in the vectors' precision.
ROUNDINGS = SLAB // FUSED + FUSED + 8


@kernel
def decode(packed: Bytes, variants: Ints, rows: Ints, out: Floats) -> None:
    """Fill a row of `out` with each variant's counts, and NaN for a missing call."""
    counts = np.array([2.0, np.nan, 1.0, 0.0])
    for j in range(variants.size):
        stored, target = packed[variants[j]], out[j]
        for i in range(rows.size):
            row = np.uint64(
                rows[i]
            )  # Unsigned, to spare the test for a negative index.
            shift = np.uint64(2) * (row & np.uint64(3))
            code = np.uint64(stored[row >> np.uint64(2)]) >> shift
            target[i] = counts[code & np.uint64(3)]


@kernel
def tally(
    packed: Bytes,
    variants: Ints,
    places: Words,
    repeats: NDArray[np.int32],
    keys: Words,
    counts: Floats,
    hashes: Words,
) -> None:
    """Count each variant's codes 1, 2 and 3, and hash its bytes.

    `repeats[slot, place]` says how often the sample there is among the rows.
    """
    copy = np.empty(places.size, np.uint8)
    for j in range(variants.size):
        stored, total = packed[variants[j]], np.uint64(0)
        if places.size < stored.size:
            for i in range(places.size):
                copy[i] = stored[places[i]]
        else:
            for i in range(places.size):
                copy[i] = stored[i]
        for i in range(places.size):
            total += np.uint64(copy[i]) * keys[i]
        low = high = both = 0
        for slot in range(4):
            times, low_bit, high_bit = repeats[slot], 1 << 2 * slot, 2 << 2 * slot
            for i in range(places.size):
                if_low = times[i] if copy[i] & low_bit else 0
                low += if_low
                high += times[i] if copy[i] & high_bit else 0
                both += if_low if copy[i] & high_bit else 0
        counts[j, 0], counts[j, 1], counts[j, 2] = low - both, high - both, both
        hashes[j] = total


@inlined
def _aligned_zeros(size: int, like: np.ndarray) -> np.ndarray:
    """Do for a kernel what `aligned` does for Python."""
    spare = np.zeros(size + CACHE_LINE, like.dtype)
    start = (CACHE_LINE - int(spare.ctypes.data) % CACHE_LINE) // like.itemsize
    return spare[start : start + size]


@leaf
def _fill_table(vectors: np.ndarray, values: np.ndarray, table: np.ndarray) -> None:
    """Give each byte the sum of four samples' vectors, times their codes' values."""
    table[0, :] = 0
    for slot in range(4):
        known, vector = 1 << 2 * slot, vectors[slot]
        for code in range(3, -1, -1):  # Code 0 overwrites what the others read.
            value = values[code]
            for byte in range(known):
                if code == 0:
                    target = table[byte]
                    for k in range(vector.size):
                        target[k] += value * vector[k]
                else:
                    source, target = table[byte], table[code * known + byte]
                    for k in range(vector.size):
                        target[k] = source[k] + value * vector[k]


@leaf
def _add_lookups(tables: np.ndarray, tile: Bytes, sums: np.ndarray) -> None:
    """Add to each variant's sums the rows of the tables that its bytes name."""
    for j in range(len(sums)):
        byte, target = tile[j], sums[j]
        a, b, c = tables[0, byte[0]], tables[1, byte[1]], tables[2, byte[2]]
        d, e, f = tables[3, byte[3]], tables[4, byte[4]], tables[5, byte[5]]
        g, h = tables[6, byte[6]], tables[7, byte[7]]
        for k in range(target.size):
            target[k] += a[k] + b[k] + c[k] + d[k] + e[k] + f[k] + g[k] + h[k]


@kernel
def add_products(
    packed: Bytes,
    variants: Ints,
    places: Words,
    vectors: np.ndarray,
    values: np.ndarray,
    swapped: Bools,
    fill: Floats,
    totals: Floats,
) -> None:
    """Add each variant's products with the vectors to its row of `totals`.

    Nothing is decoded. A byte has 256 possible products, which are tabulated once for
    all the variants, as in the method of the Four Russians.

    `vectors[place, slot]` has a sample's entries, for a multiple of `FUSED` places and
    at most `SLAB`. A code counts as its entry of `values`, once codes 0 and 3 have
    changed places in the `swapped` variants. A missing call counts as `fill` more.
    """
    n_groups, width = places.size // FUSED, vectors.shape[2]
    tiles = np.empty((n_groups, variants.size, FUSED), np.uint8)
    copy = np.empty(places.size, np.uint8)
    is_run = places[-1] - places[0] == places.size - 1 and places[-1] > places[-2]
    words, tile_words = copy.view(np.uint64), tiles.view(np.uint64)
    one, low_bits = np.uint64(1), np.uint64(0x5555555555555555)
    for j in range(variants.size):
        stored, total = packed[variants[j]], totals[j]
        if is_run:
            run = stored[places[0] :]
            for i in range(places.size):
                copy[i] = run[i]
        else:
            for i in range(places.size):
                copy[i] = stored[places[i]]
        for group in range(n_groups):
            word = words[group]
            equal = ~(word ^ (word >> one)) & low_bits if swapped[j] else np.uint64(0)
            tile_words[group, j, 0] = word ^ (equal | (equal << one))
            gaps = word & ~(word >> one) & low_bits
            while gaps:
                sample = _lowest_slot(gaps)
                vector = vectors[FUSED * group + (sample >> 2), sample & 3]
                for k in range(width):
                    total[k] += fill[j] * vector[k]
                gaps &= gaps - one
    tables = _aligned_zeros(FUSED * 256 * width, vectors).reshape(FUSED, 256, width)
    sums = _aligned_zeros(variants.size * width, vectors).reshape(variants.size, width)
    for group in range(n_groups):
        for place in range(FUSED):
            _fill_table(vectors[FUSED * group + place], values, tables[place])
        _add_lookups(tables, tiles[group], sums)
    for j in range(variants.size):
        for k in range(width):
            totals[j, k] += sums[j, k]


@leaf
def _lowest_slot(gaps: np.uint64) -> int:
    """Return the position of the first pair of bits that is not zero."""
    below = (gaps - np.uint64(1)) & ~gaps & np.uint64(0x5555555555555555)
    pairs = (below + (below >> np.uint64(2))) & np.uint64(0x3333333333333333)
    per_byte = (pairs + (pairs >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int((per_byte * np.uint64(0x0101010101010101)) >> np.uint64(56))
