"""Puts the trees of several models one after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.errors import ConversionError
from weald.model import Trees


def joined_fields(each: Sequence[Trees]) -> dict[str, Any]:
    """The fields of all the trees as one `Trees`, but for the category sets."""
    if len({trees.width for trees in each}) > 1 or (
        len(each) > 1 and each[0].tree_weight is not None
    ):
        raise ConversionError("these models cannot be served as one; publish each on its own")
    fields: dict[str, Any] = {"ensemble": each[0].ensemble}
    for name in (
        *("feature", "threshold", "missing_right", "gain", "tree_weight"),
        *("leaf_value", "leaf_id", "leaf_cover", "base", "divisor"),
    ):
        arrays = [getattr(trees, name) for trees in each]
        fields[name] = None if any(array is None for array in arrays) else np.concatenate(arrays)
    starts, outputs, children = [np.zeros(1, np.int32)], [], []
    splits = leaves = margins = 0
    for trees in each:
        starts.append(trees.tree_start[1:] + splits)
        outputs.append(trees.tree_output + margins)
        children.append(
            np.where(trees.children < 0, trees.children - leaves, trees.children + splits)
        )
        splits, leaves, margins = (
            splits + trees.splits,
            leaves + trees.leaves,
            margins + trees.outputs,
        )
    for name, arrays in (("tree_start", starts), ("tree_output", outputs), ("children", children)):
        fields[name] = np.concatenate(arrays)
    return fields
