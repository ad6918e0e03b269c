"""Rows in, leaves or margins out: the one way through a forest.

A few rows walk all the trees at once. More rows are swept in blocks. Either way each output adds
its trees in the same order, so a row's answer does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import inline, kernel
from weald.kernels.rank import Ranking, rank_feature, rank_row, set_cells
from weald.kernels.simd import Pointer, keep_alive, pointer
from weald.kernels.sweep import BLOCK, MASK, SCRATCH, Crowns, Questions, answer, mark_rows, sweep
from weald.kernels.walk import Nodes, walk
from weald.model.arrays import Floats, Indices

GROUP = 4  # trees added in one pass over the margins


class Leaves(NamedTuple):
    value: Floats  # (leaves, width)
    start: Indices  # (trees + 1,)
    order: Indices  # (trees,) by output, and then as trained
    output_start: Indices  # (outputs / width + 1,) each output's trees in `order`


@kernel
def walk_rows(
    ranking: Ranking, nodes: Nodes, leaves: Leaves, rows: Floats, sums: Floats, reached: Indices
) -> None:
    """Fill `reached` (rows, trees) with leaf numbers or, if it is empty, `sums` (rows, outputs)."""
    trees, width = len(nodes.root), leaves.value.shape[1]
    scratch = np.empty(ranking.columns + 3 * trees, np.int32)
    found, position, owner = (
        pointer(scratch, 0),
        pointer(scratch, trees),
        pointer(scratch, 2 * trees),
    )
    cells = pointer(scratch, 3 * trees)
    root, order, value = pointer(nodes.root, 0), pointer(leaves.order, 0), pointer(leaves.value, 0)
    for row in range(len(rows)):
        rank_row(ranking, pointer(rows, row * rows.shape[1]), cells)
        for tree in range(trees):
            position[tree], owner[tree] = root[tree], tree
        if reached.size:
            found = pointer(reached, row * trees)
        walk(nodes, cells, 0, position, owner, trees, nodes.usual_depth, found)
        if reached.size:
            continue
        for output in range(len(leaves.output_start) - 1):
            for column in range(width):
                total = 0.0
                for index in range(leaves.output_start[output], leaves.output_start[output + 1]):
                    total += value[found[order[index]] * width + column]
                sums[row, output * width + column] = total
    keep_alive(scratch)


@kernel
def sweep_rows(
    ranking: Ranking,
    nodes: Nodes,
    leaves: Leaves,
    questions: Questions,
    crowns: Crowns,
    chunk_blocks: int,
    rows: Floats,
    sums: Floats,
    reached: Indices,
) -> None:
    """As `walk_rows`. Each tree takes `chunk_blocks` blocks in turn, while it is in the cache."""
    trees, width = len(nodes.root), leaves.value.shape[1]
    blocks = min(chunk_blocks, (len(rows) + BLOCK - 1) // BLOCK)
    chunk, table_bytes = blocks * BLOCK, len(questions.flag) * MASK
    columns = ranking.columns if len(crowns.exits) else 0

    masks = np.empty(SCRATCH + chunk + blocks * table_bytes, np.uint8)
    beyond, exits, tables = (
        pointer(masks, 0),
        pointer(masks, SCRATCH),
        pointer(masks, SCRATCH + chunk),
    )
    numbers = np.empty((GROUP + 2 + columns) * chunk, np.int32)
    found, cursors = pointer(numbers, 0), pointer(numbers, GROUP * chunk)
    ranks = pointer(numbers, (GROUP + 2) * chunk)
    floats = np.zeros(BLOCK + chunk * width)
    values, totals = pointer(floats, 0), pointer(floats, BLOCK)

    for first in range(0, len(rows), chunk):
        count = min(chunk, len(rows) - first)
        for start in range(0, count, BLOCK):
            table = pointer(tables, start // BLOCK * table_bytes)
            block = rows[first + start : first + min(start + BLOCK, count)]
            _ask(
                ranking,
                questions,
                block,
                values,
                found,
                table,
                pointer(ranks, start * columns),
                columns,
            )

        for output in range(len(leaves.output_start) - 1):
            for cell in range(count * width):
                totals[cell] = 0.0
            end = leaves.output_start[output + 1]
            for group in range(leaves.output_start[output], end, GROUP):
                members = min(GROUP, end - group)
                for member in range(members):
                    tree, out = leaves.order[group + member], pointer(found, member * chunk)
                    for start in range(0, count, BLOCK):
                        table = pointer(tables, start // BLOCK * table_bytes)
                        sweep(crowns, tree, table, beyond, pointer(exits, start))
                    _leave_crown(
                        nodes, leaves, crowns, tree, exits, count, ranks, columns, cursors, out
                    )
                    if reached.size:
                        for row in range(count):
                            pointer(reached, tree)[(first + row) * trees] = out[row]
                if not reached.size:
                    _add_trees(
                        pointer(leaves.value, 0), width, found, chunk, members, count, totals
                    )
            if not reached.size:
                for row in range(count):
                    for column in range(width):
                        sums[first + row, output * width + column] = totals[row * width + column]
    keep_alive((masks, numbers, floats))


@inline
def _ask(
    ranking: Ranking,
    questions: Questions,
    block: Floats,
    values: Pointer,
    scratch: Pointer,
    table: Pointer,
    ranks: Pointer,
    columns: int,
) -> None:
    """Answer the crowns' questions for a block, and keep its ranks if a walk will need them."""
    rows, features = block.shape
    for byte in range(len(questions.flag) * MASK):
        table[byte] = 0
    for used in range(len(ranking.feature)):
        source = pointer(block, ranking.feature[used])
        for row in range(rows):
            values[row] = source[row * features]
        rank_feature(ranking, used, values, rows, scratch)
        marks = pointer(questions.mark, ranking.start[used])
        ranks_taken = ranking.start[used + 1] - ranking.start[used]
        missing = 1 + used if used < ranking.numeric else marks[ranks_taken - 1]
        mark_rows(marks, scratch, values, rows, missing, table)
        for row in range(rows if columns else 0):
            ranks[row * columns] = 0
            set_cells(pointer(ranks, row * columns), used, scratch[row], values[row])
    answer(questions, table)


@inline
def _leave_crown(
    nodes: Nodes,
    leaves: Leaves,
    crowns: Crowns,
    tree: int,
    taken: Pointer,
    rows: int,
    ranks: Pointer,
    columns: int,
    cursors: Pointer,
    found: Pointer,
) -> None:
    """From the exit that each row has taken to its leaf."""
    if crowns.exit_start[tree] == crowns.exit_start[tree + 1]:
        first_leaf = leaves.start[tree]
        for row in range(rows):
            found[row] = first_leaf + taken[row]
        return
    exits = pointer(crowns.exits, crowns.exit_start[tree])
    position, owner, walking = cursors, pointer(cursors, rows), 0
    for row in range(rows):
        target = exits[taken[row]]
        found[row], position[walking], owner[walking] = target, ~target, row
        walking += target < 0
    walk(nodes, ranks, columns, position, owner, walking, 2, found)


@inline
def _add_trees(
    value: Pointer, width: int, found: Pointer, stride: int, trees: int, rows: int, totals: Pointer
) -> None:
    # Constants let LLVM unroll the common cases.
    if trees == GROUP and width == 1:
        _add(value, 1, found, stride, GROUP, rows, totals)
    elif trees == GROUP and width == 2:
        _add(value, 2, found, stride, GROUP, rows, totals)
    else:
        for tree in range(trees):
            _add(value, width, pointer(found, tree * stride), stride, 1, rows, totals)


@inline
def _add(
    value: Pointer, width: int, found: Pointer, stride: int, trees: int, rows: int, totals: Pointer
) -> None:
    for row in range(rows):
        for column in range(width):
            total = totals[row * width + column]
            for tree in range(trees):
                total += value[found[tree * stride + row] * width + column]
            totals[row * width + column] = total
