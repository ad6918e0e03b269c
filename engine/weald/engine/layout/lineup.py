"""The splits of small trees, lined up to be taken abreast."""

import numpy as np

from weald.engine.layout.offsets import int32, starts
from weald.engine.layout.ranks import SplitTests, rank_cells
from weald.kernels.abreast import ABREAST, MOST_SPLITS, PLANE_RANKS, PLANES, Lineup
from weald.kernels.simd import LINE
from weald.model import Trees

_MOST_CATEGORIES = 256  # each costs a bit for every split
_NONE = np.empty(0, np.int32)
NO_LINEUP = Lineup(
    0, _NONE, _NONE, _NONE, np.empty((0, 4, ABREAST), np.int8), np.empty((0, 0), np.uint64)
)


def line_up(trees: Trees, tests: SplitTests) -> Lineup:
    """It is empty unless the trees are small, alike in size, and ask about few enough things."""
    topology, ranking, sizes = trees.topology, tests.ranking, np.diff(trees.tree_start)
    category_start = starts([sets.shape[1] for sets in tests.sets])
    start = starts(np.maximum.reduceat(sizes, np.arange(0, trees.count, ABREAST)))
    mostly_padding = start[-1] > MOST_SPLITS + trees.splits // 8
    if sizes.max() > MOST_SPLITS or category_start[-1] > _MOST_CATEGORIES or mostly_padding:
        return NO_LINEUP
    on_number = tests.used < ranking.numeric
    rank = np.where(on_number, tests.test % PLANE_RANKS, PLANE_RANKS)
    plane = np.zeros(trees.splits, np.int64)
    keys = tests.test // PLANE_RANKS * ranking.cells + rank_cells(trees, tests)
    planes, plane[on_number] = np.unique(keys[on_number], return_inverse=True)
    if len(planes) > PLANES:
        return NO_LINEUP

    group, lane = np.divmod(topology.tree, ABREAST)
    step = start[group] + np.arange(trees.splits) - trees.tree_start[topology.tree]
    first = topology.first_leaf - topology.leaf_start[topology.tree]
    middle = topology.middle_leaf - topology.leaf_start[topology.tree]
    room = np.zeros(start[-1] * 4 * ABREAST + LINE, np.uint8)
    steps = room[-room.ctypes.data % LINE :][: len(room) - LINE].reshape(-1, 4, ABREAST)
    steps[step, :, lane] = np.column_stack([plane, rank ^ 128, first, first ^ middle])

    right_bits = np.zeros((category_start[-1], start[-1]), np.uint64)
    for index, sets in enumerate(tests.sets):
        own = np.flatnonzero(tests.used == ranking.numeric + index)
        for category, goes_right in enumerate(sets.T, category_start[index]):
            right = own[goes_right[tests.test[own]]]
            np.add.at(right_bits[category], step[right], 1 << lane[right].astype(np.uint64))
    stretch, cell = np.divmod(planes, ranking.cells)
    arrays = int32(cell), int32(PLANE_RANKS * stretch), start, steps.view(np.int8), right_bits
    return Lineup(trees.count, *arrays)
