"""An inverted index from leaves to the rows in them, and the searches on it."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import inline, kernel
from weald.kernels.simd import Pointer, choose, keep_alive, pointer, prefetch
from weald.model.arrays import Bytes, Flags, Floats, Indices, Integers

_LOW_BITS = np.uint64(0x1111_1111_1111_1111)
_NIBBLE_LIMIT = 15
_SPAN = 256  # rows that the search dismisses at once
_LAST_ROW = 2**32 - 1


class Postings(NamedTuple):
    """A small leaf lists its rows. A crowded one has a bit for each row, which adds up faster.

    Row r is bit r // width of byte r % width, so that each bit of the bytes is a run of rows.
    """

    place: Indices  # (leaves, 2) start and length in `members`, or a bitset's number and -1
    members: Indices
    bitsets: np.ndarray  # (1 + crowded leaves, width / 8) as uint64; the first is empty
    rows: int


@kernel
def invert(
    leaves: np.ndarray, first_leaf: Indices, counted: Flags
) -> tuple[Indices, Indices, Bytes]:
    """Index `leaves` (trees, rows), which count from `first_leaf`, where `counted` is set."""
    trees, rows = leaves.shape
    place = np.zeros((len(counted), 2), np.int32)
    for tree in range(trees):
        for row in range(rows):
            place[first_leaf[tree] + leaves[tree, row], 1] += 1
    listed, crowded = 0, 1
    for leaf in range(len(counted)):
        size = place[leaf, 1] * counted[leaf]
        if size > 32 + rows // 64:
            place[leaf, 0], place[leaf, 1] = crowded, -1
            crowded += 1
        else:
            place[leaf, 0], place[leaf, 1] = listed, 0
            listed += size

    width = (rows + 255) // 256 * 32
    members, bitsets = np.empty(listed, np.int32), np.zeros((crowded, width), np.uint8)
    for tree in range(trees):
        for bit in range(8):
            for row in range(bit * width, min((bit + 1) * width, rows)):
                leaf = first_leaf[tree] + leaves[tree, row]
                if place[leaf, 1] < 0:
                    bitsets[place[leaf, 0], row - bit * width] |= 1 << bit
                elif counted[leaf]:
                    members[place[leaf, 0] + place[leaf, 1]] = row
                    place[leaf, 1] += 1
    return place, members, bitsets


@kernel
def share_all(index: Postings, queries: Indices, meetings: np.ndarray, out: Floats) -> None:
    """out[i, j] = the share of trees in which query i meets row j.

    `meetings` is 8 · width zeros, of a type that can count the trees.
    """
    trees = queries.shape[1]
    crowded, nibbles = (
        np.empty(trees + 2, np.int32),
        np.zeros(4 * index.bitsets.shape[1], np.uint64),
    )
    counts = pointer(meetings, 0)
    for query in range(len(queries)):
        _meet(index, queries, query, counts, crowded, nibbles, nibbles.view(np.uint8))
        shares = pointer(out, query * index.rows)
        for row in range(index.rows):
            shares[row] = counts[row] / trees
            counts[row] = 0
    keep_alive((crowded, nibbles))


@kernel
def nearest(
    index: Postings, queries: Indices, meetings: np.ndarray, found: Integers, shares: Floats
) -> None:
    """Fill (queries, k) with the rows met most often, the lowest first among equals.

    k is from 1 to the number of rows. `meetings` is as for `share_all`.
    """
    trees, k = queries.shape[1], found.shape[1]
    crowded, nibbles = (
        np.empty(trees + 2, np.int32),
        np.zeros(4 * index.bitsets.shape[1], np.uint64),
    )
    nibble_bytes, counts = nibbles.view(np.uint8), pointer(meetings, 0)
    for query in range(len(queries)):
        touched = _meet(index, queries, query, counts, crowded, nibbles, nibble_bytes)
        # A heap of keys with the worst on top. The first k rows stand in where too few are met.
        heap = pointer(found, query * k)
        for row in range(k):
            heap[row] = -1
        for row in range(k):
            _sift(heap, k, _key(counts[row], row))
            counts[row] = 0
        if touched < index.rows // 64:
            _offer_listed(index, pointer(queries, query * trees), trees, counts, heap, k)
        else:
            _offer_all(len(meetings), counts, heap, k)
        for last in range(k - 1, -1, -1):
            worst = heap[0]
            _sift(heap, last, heap[last])
            heap[last], shares[query, last] = _LAST_ROW - (worst & _LAST_ROW), (worst >> 32) / trees
    keep_alive((crowded, nibbles))


@inline
def _meet(
    index: Postings,
    queries: Indices,
    query: int,
    counts: Pointer,
    crowded: Indices,
    nibbles: np.ndarray,
    nibble_bytes: Bytes,
) -> int:
    """Add to `counts` each row's meetings with one query. Returns a bound on the rows met."""
    trees, width = queries.shape[1], 8 * index.bitsets.shape[1]
    leaves, place = pointer(queries, query * trees), pointer(index.place, 0)
    following = pointer(leaves, trees if query + 1 < len(queries) else 0)
    for tree in range(trees):
        members = pointer(index.members, place[2 * leaves[tree]])
        for line in range(0, min(place[2 * leaves[tree] + 1] + 15, 256), 16):
            prefetch(members, line)
        prefetch(place, 2 * following[tree])
    touched, sets = 0, 0
    for tree in range(trees):
        start, size = place[2 * leaves[tree]], place[2 * leaves[tree] + 1]
        crowded[sets] = start
        sets += size < 0
        touched += size
        members = pointer(index.members, start)
        # Four at once: a load may have to wait for the address of the store before it.
        for at in range(0, size - 3, 4):
            a, b, c, d = members[at], members[at + 1], members[at + 2], members[at + 3]
            counts[a], counts[b], counts[c], counts[d] = (
                counts[a] + 1, counts[b] + 1, counts[c] + 1, counts[d] + 1
            )  # fmt: skip
        for at in range(max(size, 0) & ~3, size):
            counts[members[at]] += 1
    crowded[sets] = crowded[sets + 1] = 0
    for first in range(0, sets, _NIBBLE_LIMIT):
        for at in range(first, min(first + _NIBBLE_LIMIT, sets), 3):
            _add_three(index.bitsets, pointer(crowded, at), pointer(nibbles, 0))
        for bit in range(4):
            pairs = pointer(nibble_bytes, bit * width)
            low, high = pointer(counts, bit * width), pointer(counts, (bit + 4) * width)
            for byte in range(width):
                low[byte] += pairs[byte] & 15
                high[byte] += pairs[byte] >> 4
                pairs[byte] = 0
    return index.rows if sets else touched


@inline
def _add_three(bitsets: np.ndarray, which: Pointer, nibbles: Pointer) -> None:
    """Add three bitsets to counters of four bits, sixteen to a word."""
    words = bitsets.shape[1]
    a, b = pointer(bitsets, which[0] * words), pointer(bitsets, which[1] * words)
    c = pointer(bitsets, which[2] * words)
    for word in range(words):
        ones = a[word] ^ b[word] ^ c[word]
        twos = a[word] & b[word] | c[word] & (a[word] ^ b[word])
        for bit in range(4):
            shift = np.uint64(bit)
            added = (ones >> shift & _LOW_BITS) | (twos >> shift & _LOW_BITS) << np.uint64(1)
            nibbles[bit * words + word] += added


@inline
def _offer_listed(
    index: Postings, leaves: Pointer, trees: int, counts: Pointer, heap: Pointer, k: int
) -> None:
    place = pointer(index.place, 0)
    for tree in range(trees):
        members = pointer(index.members, place[2 * leaves[tree]])
        for member in range(place[2 * leaves[tree] + 1]):
            row = members[member]
            key, counts[row] = _key(counts[row], row), 0
            # A row that has been offered before now has a count of 0.
            if key > heap[0] and key >> 32:
                _sift(heap, k, key)


@inline
def _offer_all(rows: int, counts: Pointer, heap: Pointer, k: int) -> None:
    for first in range(0, rows, _SPAN):
        # LLVM would unroll a loop of constant length, and then not vectorize it.
        span, length = pointer(counts, first), min(_SPAN, rows - first)
        most = span[0]
        for row in range(length):
            most = choose(span[row] > most, span[row], most)
        # Rows come in order, so one that only ties with the worst so far loses to it.
        for row in range(length if most > heap[0] >> 32 else 0):
            if span[row] > heap[0] >> 32:
                _sift(heap, k, _key(span[row], first + row))
        for row in range(length):
            span[row] = 0


@inline
def _key(count: int, row: int) -> int:
    return int(np.int64(count) << 32 | _LAST_ROW - row)


@inline
def _sift(heap: Pointer, size: int, key: int) -> None:
    """Put `key` in place of the top."""
    at = 0
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        child = choose(heap[right] < heap[left], right, left)
        if key <= heap[child]:
            break
        heap[at], at = heap[child], child
    heap[at] = key
