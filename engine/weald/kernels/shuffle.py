"""How the trees' sums change when one feature's values are replaced.

Only a path that asks about the feature can change, and only from the first split that asks. So all
the features together cost a few walks a tree, however many there are.
"""

import numpy as np

from weald.kernels.cuts import Cuts
from weald.kernels.jit import kernel
from weald.kernels.paths import goes_right
from weald.kernels.simd import pointer
from weald.model.arrays import Floats, Indices


@kernel
def add_changes(
    cuts: Cuts,
    splits: Indices,
    restart: Indices,
    leaves: Indices,
    rows: Floats,
    values: Floats,
    sums: Floats,
) -> None:
    """Add to `sums` (rows, outputs) what `values` change, in the place of one feature's own.

    `splits` is (splits on that feature, 4), in preorder: each with its tree, its first leaf and the
    end of its leaves. `leaves` is (trees, rows), and -1 where a tree is not to count. `restart` has
    room for each leaf, and is -1 throughout, before and after.
    """
    children = pointer(cuts.children, 0)
    for at in range(len(splits) - 1, -1, -1):  # backwards, so that the topmost split is left
        restart[splits[at, 2] : splits[at, 3]] = splits[at, 0]
    for at in range(len(splits)):
        replaced, tree = cuts.feature[splits[at, 0]], splits[at, 1]
        if at and tree == splits[at - 1, 1]:
            continue
        for row in range(len(rows)):
            leaf = leaves[tree, row]
            if leaf < 0 or restart[leaf] < 0:
                continue
            node = np.int64(restart[leaf])
            while node >= 0:
                f = cuts.feature[node]
                value = values[row] if f == replaced else rows[row, f]
                node = np.int64(children[2 * node + goes_right(cuts, node, value)])  # type: ignore[arg-type]
            for column in range(cuts.leaf_value.shape[1]):
                change = cuts.leaf_value[~node, column] - cuts.leaf_value[leaf, column]
                sums[row, cuts.tree_output[tree] + column] += change
    for at in range(len(splits)):
        restart[splits[at, 2] : splits[at, 3]] = -1
