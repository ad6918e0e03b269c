"""The way through a forest for many rows: a block of them takes each tree at once."""

from typing import Any

import numpy as np

from weald.kernels.frozen import thaw
from weald.kernels.jit import inline, kernel
from weald.kernels.leaves import GROUP, Leaves, add_trees, finish, to_slots
from weald.kernels.link import apply_link
from weald.kernels.matrix import Matrix, matrix_of, passes, rows_of, value_at
from weald.kernels.rank import Ranking, rank_feature, set_cells
from weald.kernels.simd import Pointer, keep_alive, pointer
from weald.kernels.sweep import (
    BLOCK,
    MASK,
    SCRATCH,
    Crowns,
    Questions,
    answer,
    compare_rows,
    mark_rows,
    sweep,
)
from weald.kernels.walk import FIELDS, STEPS, Nodes, set_cursor, walk
from weald.model.arrays import Floats, Indices


@kernel
def sweep_rows(
    address: int,
    kind: Any,
    X: np.ndarray,
    raw: bool,
    linked: bool,
    margins: Floats,
    reached: Indices,
) -> bool:
    """As `walk_rows`, a block of rows at a time."""
    ends, ranking, nodes, leaves, questions, crowns = thaw(address, kind)
    rows = matrix_of(X)
    if raw and not passes(ends.screen, rows):
        return False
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

    for first in range(0, rows.length, BLOCK):
        count = min(BLOCK, rows.length - first)
        block = rows_of(rows, first, count)
        _ask(ranking, questions, block, values, found, table, cells, row_cells)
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
                    to_slots(leaves, out, 0 if reached.size else count)
                if not reached.size:
                    add_trees(pointer(leaves.value, 0), width, found, members, count, totals)
            for row in range(0 if reached.size else count):
                for column in range(width):
                    total = totals[row * width + column]
                    finish(leaves, output * width + column, total, margins, first + row)
    keep_alive((masks, numbers, floats))
    if linked:
        apply_link(margins, np.int64(0), len(leaves.base), ends.link, ends.scale, margins)
    return True


@inline
def _ask(
    ranking: Ranking,
    questions: Questions,
    block: Matrix,
    values: Pointer,
    ranks: Pointer,
    table: Pointer,
    cells: Pointer,
    row_cells: int,
) -> None:
    """Answer the crowns' questions for a block, and fill its cells if a walk will need them."""
    rows = block.length
    for byte in range(len(questions.flag) * MASK):
        table[byte] = 0
    for used in range(len(ranking.feature)):
        feature = ranking.feature[used]
        for row in range(rows):
            values[row] = value_at(block, row, feature)
        if questions.unranked[used]:
            compare_rows(questions, used, values, rows, table)
            continue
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
    walk(nodes, cells, cursors, walking, STEPS, found)
    for row in range(rows):
        found[row] += first_leaf
