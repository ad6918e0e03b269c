"""Rows in, leaves or margins out: the one way through a forest.

A few rows walk all the trees at once. More rows are swept in blocks. Either way each output adds
its trees in the same order, so a row's answer does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weald.kernels.jit import inline, kernel, subroutine
from weald.kernels.rank import Ranking, rank_feature, rank_row, set_cells
from weald.kernels.simd import Pointer, keep_alive, pointer
from weald.kernels.sweep import BLOCK, MASK, SCRATCH, Crowns, Questions, answer, mark_rows, sweep
from weald.kernels.walk import FIELDS, STEPS, Nodes, Source, set_cursor, walk
from weald.model.arrays import Floats, Indices

GROUP = 4  # trees added in one pass over a block's totals
CURSORS = 256


class Leaves(NamedTuple):
    """What the leaves add up to: margin = sum / divisor + base.

    The leaves of a deep classifier hold few distinct values. Those are then kept once, with each
    leaf's `slot` among them, which spares a cache miss in each tree.
    """

    value: Floats  # (leaves or slots, width)
    slot: NDArray[np.uint16]  # (leaves or 0,)
    start: Indices  # (trees + 1,)
    order: Indices  # (trees,) by output, and then as trained
    output_start: Indices  # (outputs / width + 1,) each output's trees in `order`
    divisor: Floats
    base: Floats


@kernel
def walk_rows(
    ranking: Ranking, nodes: Nodes, leaves: Leaves, rows: Floats, margins: Floats, reached: Indices
) -> None:
    """Fill `reached` (rows, trees) with leaves or, if it is empty, `margins` (rows, outputs)."""
    trees = len(nodes.root)
    # A small forest takes several rows at once, to have enough cursors.
    group, features = max(1, min(len(rows), CURSORS // trees)), rows.shape[1]
    has_lookups = len(nodes.lookups) > 0
    row_cells = 0 if has_lookups else ranking.cells
    scratch = np.empty(group * (trees + 2 * FIELDS * trees + row_cells), np.int32)
    found, cursors = pointer(scratch, 0), pointer(scratch, group * trees)
    cells = pointer(cursors, 2 * FIELDS * group * trees)
    root, start = pointer(nodes.root, 0), pointer(leaves.start, 0)

    for first in range(0, len(rows), group):
        count, values = min(group, len(rows) - first), pointer(rows, first * features)
        for row in range(count):
            if row_cells:
                rank_row(ranking, pointer(values, row * features), pointer(cells, row * row_cells))
            for tree in range(trees):
                owner = row * trees + tree
                set_cursor(cursors, owner, root[tree], row * (row_cells or features), owner)
        source = Source(cells, values, pointer(ranking.entries, 0), has_lookups)
        walk(nodes, source, cursors, count * trees, nodes.usual_depth, found)
        for row in range(count):
            local = pointer(found, row * trees)
            out = pointer(reached, (first + row) * trees) if reached.size else local
            for tree in range(trees):
                out[tree] = start[tree] + local[tree]
            if not reached.size:
                _to_slots(leaves, local, trees)
                _add_row(leaves, local, margins, first + row)
    keep_alive(scratch)


@kernel
def sweep_rows(
    ranking: Ranking,
    nodes: Nodes,
    leaves: Leaves,
    questions: Questions,
    crowns: Crowns,
    rows: Floats,
    margins: Floats,
    reached: Indices,
) -> None:
    """As `walk_rows`, a block of rows at a time."""
    trees, width = len(nodes.root), leaves.value.shape[1]
    row_cells = ranking.cells if len(crowns.exits) else 0
    masks = np.empty(SCRATCH + BLOCK + len(questions.flag) * MASK, np.uint8)
    beyond, taken, table = (
        pointer(masks, 0),
        pointer(masks, SCRATCH),
        pointer(masks, SCRATCH + BLOCK),
    )
    numbers = np.empty((GROUP + 2 * FIELDS + row_cells) * BLOCK, np.int32)
    found, cursors = pointer(numbers, 0), pointer(numbers, GROUP * BLOCK)
    cells = pointer(cursors, 2 * FIELDS * BLOCK)
    floats = np.zeros((1 + width) * BLOCK)
    values, totals = pointer(floats, 0), pointer(floats, BLOCK)

    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        block = pointer(rows, first * rows.shape[1])
        _ask(
            ranking, questions, block, count, rows.shape[1], values, found, table, cells, row_cells
        )
        for output in range(len(leaves.output_start) - 1):
            for cell in range(count * width):
                totals[cell] = 0.0
            end = leaves.output_start[output + 1]
            for group in range(leaves.output_start[output], end, GROUP):
                members = min(GROUP, end - group)
                for member in range(members):
                    tree, out = leaves.order[group + member], pointer(found, member * BLOCK)
                    sweep(crowns, tree, table, beyond, taken)
                    _leave_crown(
                        nodes, leaves, crowns, tree, taken, count, cells, row_cells, cursors, out
                    )
                    for row in range(count if reached.size else 0):
                        pointer(reached, tree)[(first + row) * trees] = out[row]
                    _to_slots(leaves, out, 0 if reached.size else count)
                if not reached.size:
                    _add_trees(pointer(leaves.value, 0), width, found, members, count, totals)
            for row in range(0 if reached.size else count):
                for column in range(width):
                    total = totals[row * width + column]
                    _finish(leaves, output * width + column, total, margins, first + row)
    keep_alive((masks, numbers, floats))


@inline
def _ask(
    ranking: Ranking,
    questions: Questions,
    block: Pointer,
    rows: int,
    features: int,
    values: Pointer,
    ranks: Pointer,
    table: Pointer,
    cells: Pointer,
    row_cells: int,
) -> None:
    """Answer the crowns' questions for a block, and fill its cells if a walk will need them."""
    for byte in range(len(questions.flag) * MASK):
        table[byte] = 0
    for used in range(len(ranking.feature)):
        column = pointer(block, ranking.feature[used])
        for row in range(rows):
            values[row] = column[row * features]
        rank_feature(ranking, used, values, rows, ranks)
        last_mark = questions.mark[ranking.start[used + 1] - 1]
        missing = 1 + used if used < ranking.numeric else last_mark
        mark_rows(pointer(questions.mark, ranking.start[used]), ranks, values, rows, missing, table)
        for row in range(rows if row_cells else 0):
            set_cells(ranking, used, ranks[row], values[row], pointer(cells, row * row_cells))
    answer(questions, table)


@inline
def _leave_crown(
    nodes: Nodes,
    leaves: Leaves,
    crowns: Crowns,
    tree: int,
    taken: Pointer,
    rows: int,
    cells: Pointer,
    row_cells: int,
    cursors: Pointer,
    found: Pointer,
) -> None:
    """From the exit that each row has taken to its leaf."""
    first_leaf = leaves.start[tree]
    if crowns.exit_start[tree] == crowns.exit_start[tree + 1]:
        for row in range(rows):
            found[row] = first_leaf + taken[row]
        return
    exits, walking = pointer(crowns.exits, crowns.exit_start[tree]), 0
    walkers = pointer(cursors, FIELDS * BLOCK)
    for row in range(rows):
        found[row] = target = exits[taken[row]]
        walkers[walking] = row
        walking += target < 0
    for index in range(walking):
        row = walkers[index]
        set_cursor(cursors, index, ~found[row], row * row_cells, row)
    unused = pointer(leaves.base, 0)
    walk(nodes, Source(cells, unused, unused, False), cursors, walking, STEPS, found)
    for row in range(rows):
        found[row] += first_leaf


@subroutine
def _add_trees(
    value: Pointer, width: int, found: Pointer, trees: int, rows: int, totals: Pointer
) -> None:
    # Constants let LLVM unroll the common cases.
    if trees == GROUP and width == 1:
        _add(value, 1, found, GROUP, rows, totals)
    elif trees == GROUP and width == 2:
        _add(value, 2, found, GROUP, rows, totals)
    else:
        for tree in range(trees):
            _add(value, width, pointer(found, tree * BLOCK), 1, rows, totals)


@inline
def _add(
    value: Pointer, width: int, found: Pointer, trees: int, rows: int, totals: Pointer
) -> None:
    for row in range(rows):
        for column in range(width):
            total = totals[row * width + column]
            for tree in range(trees):
                total += value[found[tree * BLOCK + row] * width + column]
            totals[row * width + column] = total


@inline
def _to_slots(leaves: Leaves, found: Pointer, count: int) -> None:
    for index in range(count if len(leaves.slot) else 0):
        found[index] = pointer(leaves.slot, 0)[found[index]]


@inline
def _add_row(leaves: Leaves, found: Pointer, margins: Floats, row: int) -> None:
    order = pointer(leaves.order, 0)
    output_start, width = pointer(leaves.output_start, 0), leaves.value.shape[1]
    for output in range(len(leaves.output_start) - 1):
        for column in range(width):
            value, total = pointer(leaves.value, column), 0.0
            for index in range(output_start[output], output_start[output + 1]):
                total += value[found[order[index]] * width]
            _finish(leaves, output * width + column, total, margins, row)


@inline
def _finish(leaves: Leaves, output: int, total: float, margins: Floats, row: int) -> None:
    margin = total / pointer(leaves.divisor, 0)[output] + pointer(leaves.base, 0)[output]
    pointer(margins, row * margins.shape[1])[output] = margin
