"""The sweep: 256 rows go through a tree at once, as one bit each.

First every distinct question that the forest asks is answered for a block of rows, as a mask of
those that go right. Then, in each tree, think of the boundaries between adjacent leaves, and let
beyond[b] be the rows that end up right of boundary b. A split owns the boundary between its two
subtrees, and its rows are those between two boundaries that its ancestors own, so

    beyond[middle] = beyond[end] | (beyond[first] & answer[question])

That is two instructions a split, with no branch and no gather. A row's leaf is the number of
boundaries that it is beyond, and binary digit k of that number is the XOR of the boundaries whose
own number 2**k divides. A bit transpose then makes eight masks into a byte a row.

A byte counts to 256, so a larger tree has only its crown swept: the 255 splits that most rows
pass. The walk takes rows on from the crown's exits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weald.kernels.jit import inline
from weald.kernels.simd import (
    VECTOR_BYTES,
    Pointer,
    Vector,
    are_above,
    are_unordered,
    choose,
    load,
    pointer,
    splat,
    store,
)
from weald.model.arrays import Flags, Floats, Indices

MASK = VECTOR_BYTES  # bytes; row r is bit r // MASK of byte r % MASK, the order a transpose gives
BLOCK = 8 * MASK  # rows
CROWN = 255  # splits
SCRATCH = (CROWN + 10) * MASK  # bytes


class Questions(NamedTuple):
    """The table of masks for a block, and how to fill it.

    Each row first marks one mask for each feature: `mark` has an entry for each rank, as
    `Ranking.entries` does. Mask 0 takes the marks that nothing reads, and mask 1 + u the missing
    values of numeric feature u. A numeric rank marks the highest question that it answers with
    "right", and a running OR passes that down to the lower ones. A category marks a mask of its
    own, and a question on categories is the OR of its members' masks, or the complement of that.
    """

    mark: Indices
    numeric_start: Indices  # (numeric + 1,) each feature's questions, by ascending threshold
    unranked: Flags  # (used,) the feature has so few questions that each is asked of the values
    threshold: Floats  # (masks,) of the numeric questions
    flag: Flags  # (masks,) missing values go right, or the members are those that go left
    member_start: Indices  # (category questions + 1,) they are the last masks
    members: Indices


class Crowns(NamedTuple):
    start: Indices  # (trees + 1,)
    question: Indices  # (crown splits,) as an offset in bytes, a tree's shallowest splits first
    boundaries: NDArray[np.uint16]  # (crown splits, 3) first, middle and end, as offsets in bytes
    exit_start: Indices  # (trees + 1,) a tree that is all crown has no exits listed
    exits: Indices  # a leaf's number within its tree, or ~position of a node to walk from


@inline
def mark_rows(
    marks: Pointer, ranks: Pointer, values: Pointer, rows: int, missing: int, table: Pointer
) -> None:
    for first in range(0, rows, MASK):
        bit = np.uint8(1 << (first // MASK))
        for byte in range(min(MASK, rows - first)):
            row = first + byte
            mask = choose(
                values[row] != values[row], np.int64(missing), np.int64(marks[ranks[row]])
            )
            table[mask * MASK + byte] |= bit


@inline
def compare_rows(
    questions: Questions, used: int, values: Pointer, rows: int, table: Pointer
) -> None:
    """Mark every question on a numeric feature that a row answers with "right"."""
    threshold, start = pointer(questions.threshold, 0), pointer(questions.numeric_start, used)
    missing = splat(np.uint8(0))
    for first in range(0, rows, MASK):
        missing |= are_unordered(pointer(values, first), 0.0) & (1 << (first // MASK))
    store(table, (1 + used) * MASK, missing)
    for mask in range(start[0], start[1]):
        above = splat(np.uint8(0))
        for first in range(0, rows, MASK):
            above |= are_above(pointer(values, first), threshold[mask]) & (1 << (first // MASK))
        store(table, mask * MASK, above)


@inline
def answer(questions: Questions, table: Pointer) -> None:
    """Turn the marks in `table` into answers."""
    flag, members = pointer(questions.flag, 0), pointer(questions.members, 0)
    for used in range(len(questions.numeric_start) - 1):
        missing, above = load(table, (1 + used) * MASK), splat(np.uint8(0))
        start, end = questions.numeric_start[used], questions.numeric_start[used + 1]
        for mask in range(end - 1, start - 1, -1):
            above |= load(table, mask * MASK)
            store(table, mask * MASK, above | (missing & (flag[mask] * 255)))

    sets = len(questions.member_start) - 1
    first_mask, member_start = len(questions.flag) - sets, pointer(questions.member_start, 0)
    for index in range(sets):
        union = splat(np.uint8(0))
        for member in range(member_start[index], member_start[index + 1]):
            union |= load(table, members[member] * MASK)
        store(table, (first_mask + index) * MASK, union ^ (flag[first_mask + index] * 255))


@inline
def sweep(crowns: Crowns, tree: int, table: Pointer, beyond: Pointer, out: Pointer) -> None:
    """Write to `out`, a byte a row, which of the crown's exits each row of a block takes."""
    start = np.int64(crowns.start[tree])
    splits = crowns.start[tree + 1] - start
    none = splat(np.uint8(0))
    store(beyond, 0, none ^ 255)
    for padding in range(1, 9):
        store(beyond, (splits + padding) * MASK, none)

    question, boundaries = pointer(crowns.question, start), pointer(crowns.boundaries, 3 * start)
    for split in range(splits):
        first, middle, end = (
            boundaries[3 * split],
            boundaries[3 * split + 1],
            boundaries[3 * split + 2],
        )
        right = load(beyond, first) & load(table, question[split])
        store(beyond, middle, load(beyond, end) | right)

    gray0 = gray1 = gray2 = none
    for group in range(0, splits, 8):
        at = pointer(beyond, group * MASK)
        gray0 ^= load(at, MASK) ^ load(at, 3 * MASK) ^ load(at, 5 * MASK) ^ load(at, 7 * MASK)
        gray1 ^= load(at, 2 * MASK) ^ load(at, 6 * MASK)
        gray2 ^= load(at, 4 * MASK)
    b7, b6 = _parity(beyond, 128, splits), _parity(beyond, 64, splits)
    b5, b4 = _parity(beyond, 32, splits), _parity(beyond, 16, splits)
    b3 = _parity(beyond, 8, splits)
    b2 = b3 ^ gray2
    b1 = b2 ^ gray1
    b0 = b1 ^ gray0

    b0, b1, b2, b3 = _transpose_quarters(b0, b1, b2, b3)
    b4, b5, b6, b7 = _transpose_quarters(b4, b5, b6, b7)
    for index, (low, high) in enumerate(((b0, b4), (b1, b5), (b2, b6), (b3, b7))):
        low, high = _swap_bits(low, high, 4, 0x0F)
        store(out, index * MASK, low)
        store(out, (index + 4) * MASK, high)


@inline
def _parity(beyond: Pointer, step: int, splits: int) -> Vector:
    parity = splat(np.uint8(0))
    for boundary in range(step, splits + 1, step):
        parity ^= load(beyond, boundary * MASK)
    return parity


@inline
def _transpose_quarters(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    a, b = _swap_bits(a, b, 1, 0x55)
    c, d = _swap_bits(c, d, 1, 0x55)
    a, c = _swap_bits(a, c, 2, 0x33)
    b, d = _swap_bits(b, d, 2, 0x33)
    return a, b, c, d


@inline
def _swap_bits(low: Vector, high: Vector, distance: int, lower_bits: int) -> tuple[Vector, Vector]:
    difference = ((low >> distance) ^ high) & lower_bits
    return low ^ (difference << distance), high ^ difference
