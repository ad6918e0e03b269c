"""The way through a forest for a few rows: each takes all the trees at once."""

from typing import Any

import numpy as np

from weald.kernels.abreast import march, scratch_bytes
from weald.kernels.frozen import thaw
from weald.kernels.jit import inline, kernel
from weald.kernels.leaves import add_rows, to_slots
from weald.kernels.link import apply_link
from weald.kernels.matrix import matrix_of, passes, rows_of
from weald.kernels.rank import rank_row
from weald.kernels.simd import Pointer, keep_alive, pointer, pointer_to
from weald.kernels.walk import FIELDS, set_cursor, walk, walk_on_values
from weald.model.arrays import Floats, Indices

CURSORS = 256


@kernel
def walk_rows(
    address: int, kind: Any, X: np.ndarray, raw: bool, linked: bool, out: Floats, reached: Indices
) -> bool:
    """Fill `reached` (rows, trees) with leaves or, if it is empty, `out` with margins or scores.

    Returns False, having done nothing, if the rows are `raw` and need the encoder.
    """
    ends, ranking, nodes, leaves, value_nodes, lineup = thaw(address, kind)
    rows, trees = matrix_of(X), len(nodes.root)
    if raw and not passes(ends.screen, rows):
        return False
    # A small forest takes several rows at once, to have enough cursors.
    group = max(1, min(rows.length, CURSORS // trees))
    marching = scratch_bytes(lineup) // 4
    scratch = np.empty(marching + group * (trees + 2 * FIELDS * trees + ranking.cells), np.int32)
    planes, found = pointer_to(np.int8, pointer(scratch, 0)), pointer(scratch, marching)
    cursors = pointer(found, group * trees)
    cells = pointer(cursors, 2 * FIELDS * group * trees)
    start = pointer(leaves.start, 0)

    for first in range(0, rows.length, group):
        part = rows_of(rows, first, min(group, rows.length - first))
        if len(value_nodes.root):
            count = _at_roots(value_nodes.root, part.length, part.features, cursors)
            walk_on_values(value_nodes, part, cursors, count, nodes.usual_depth, found)
        else:
            for row in range(part.length):
                own = pointer(cells, row * ranking.cells)
                rank_row(ranking, part, row, own)
                if len(lineup.steps):
                    march(lineup, ranking, part, row, own, planes, pointer(found, row * trees))
            if not len(lineup.steps):
                count = _at_roots(nodes.root, part.length, ranking.cells, cursors)
                walk(nodes, cells, cursors, count, nodes.usual_depth, found)
        for row in range(part.length):
            leaf = pointer(found, row * trees)
            for tree in range(trees):
                leaf[tree] += start[tree]
        if reached.size:
            for cell in range(part.length * trees):
                pointer(reached, first * trees)[cell] = found[cell]
        else:
            to_slots(leaves, found, part.length * trees)
            add_rows(leaves, found, part.length, out, first)
    keep_alive(scratch)
    if linked:
        apply_link(out, np.int64(0), len(leaves.base), ends.link, ends.scale, out)
    return True


@inline
def _at_roots(roots: Indices, rows: int, row_size: int, cursors: Pointer) -> int:
    trees, root = len(roots), pointer(roots, 0)
    for row in range(rows):
        for tree in range(trees):
            owner = row * trees + tree
            set_cursor(cursors, owner, root[tree], row * row_size, owner)
    return rows * trees
