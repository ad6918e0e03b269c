"""Runs the search kernel for one goal, with as much memory as its rows turn out to need."""

import numpy as np

from weald.analysis.cuts import cut_features
from weald.engine.threads import map_slices
from weald.kernels.boxes import Boxes
from weald.kernels.search import CRAMPED, Search, search_rows
from weald.model import Model
from weald.model.arrays import Floats, Indices

# Leaves in reach. Each takes up to 124 bytes, in each thread.
_FIRST_ROOM, MOST_ROOM = 2**14, 2**20
_SIDES_A_LEAF = 8


class Searcher:
    def __init__(self, model: Model) -> None:
        self._trees = trees = model.trees
        self.cuts = cut_features(model)
        self._votes = np.empty(0) if trees.tree_weight is None else trees.tree_weight
        # In CPU cycles a row, for a small radius. Anything more is bounded by time.
        self.row_cost = 60.0 * trees.count * (1 + np.log2(trees.leaves / trees.count))

    def __call__(
        self, weight: Floats, floor: Floats, rows: Floats, radius: Floats, each: float, wanted: int
    ) -> tuple[Indices, Floats]:
        """The `ends` and `points` of `search_rows`, given `each` seconds a row."""
        ends = np.full((len(rows), 2), CRAMPED, np.int32)
        points = np.empty((len(rows), wanted, rows.shape[1]))

        def search(part: slice) -> None:
            which, room = np.arange(part.start, part.stop), _FIRST_ROOM
            while len(which) and room <= MOST_ROOM:
                ended, found = ends[which], points[which]
                problem = weight, self._votes, floor[which], rows[which], radius[which]
                search_rows(self.cuts, *self._room(room), *problem, each * len(which), found, ended)
                ends[which], points[which] = ended, found
                which, room = which[ended[:, 0] == CRAMPED], room * 8

        map_slices(search, len(rows), self.row_cost)
        return ends, points

    def warm(self) -> None:
        """Compile the kernel, or load it from the cache."""
        if not search_rows.signatures:  # type: ignore[attr-defined]
            vector, matrix = np.empty(0), np.empty((0, 0))
            points, ends = np.empty((0, 0, 0)), np.empty((0, 2), np.int32)
            boxes, search = self._room(1)
            search_rows(
                self.cuts, boxes, search, vector, vector, vector, matrix, matrix, 0.0, points, ends
            )

    def _room(self, leaves: int) -> tuple[Boxes, Search]:
        features, trees = len(self.cuts.is_category), self._trees.count
        edges = len(self.cuts.edge) + 4

        def indices(*shape: int) -> Indices:
            return np.empty(shape, np.int32)

        boxes = Boxes(
            low=indices(features),
            high=indices(features),
            home=indices(features),
            free=indices(features),
            seen=indices(features),
            forks=indices(3 * self.cuts.depth + 1, 5),
            tree_start=np.zeros(trees + 1, np.int32),
            value=np.empty(leaves),
            leaf=indices(leaves, 2),
            side=indices(_SIDES_A_LEAF * leaves, 3),
            cell=indices(edges),
            original=indices(edges),
        )
        search = Search(
            following=indices(leaves + trees),
            unlinked=indices(leaves, 2),
            narrowed=indices(edges, 3),
            branches=indices(edges, 5),
            loss=np.empty((edges, 2)),
            least=np.empty(features),
            ahead=np.empty(edges),
            common=indices(features, 2),
            spans=indices(features + 1, 3),
            clock=np.zeros(2, np.int64),
        )
        return boxes, search
