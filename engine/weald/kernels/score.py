"""The whole of a small call in one kernel, since a call from Python costs as much as 50 trees."""

import numpy as np

from weald.kernels.cells import Rules, encode_cells
from weald.kernels.jit import kernel
from weald.kernels.link import apply_link
from weald.kernels.rank import Ranking
from weald.kernels.traverse import Leaves, walk_rows
from weald.kernels.walk import Nodes
from weald.model.arrays import Floats


@kernel
def score_rows(
    rules: Rules,
    ranking: Ranking,
    nodes: Nodes,
    leaves: Leaves,
    link: int,
    scale: float,
    rows: Floats,
    encoded: bool,
    out: Floats,
) -> int:
    """Encode `rows` in place if need be, and score with one head. Returns as `encode_cells`."""
    fault = -1 if encoded else encode_cells(rules, rows)
    if fault < 0:
        margins = np.empty((len(rows), len(leaves.base)))
        walk_rows(ranking, nodes, leaves, rows, margins, np.empty((0, 0), np.int32))
        apply_link(margins, np.int64(0), len(leaves.base), link, scale, out)
    return fault
