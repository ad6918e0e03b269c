"""Checks a matrix against the features' rules, and puts it in the form that the trees read."""

import numpy as np

from weald.kernels.jit import inline, kernel
from weald.kernels.rank import count_below
from weald.kernels.simd import pointer
from weald.model.arrays import Floats

# The columns of the table of rules, which has one row a feature.
LOWEST, HIGHEST, MISSING_FROM, MISSING_TO, ALLOW_MISSING, ALLOW_UNSEEN, MATCH, START, COUNT = range(
    9
)
# MATCH is one of these. START and COUNT place a feature's numeric categories in the vocabulary.
AS_IT_IS, EXACT, TRUNCATE, FLOOR_FLOAT32 = range(4)
# What can be wrong with a cell.
OUT_OF_RANGE, MISSING, UNSEEN = PROBLEMS = range(3)
PROBLEM_KINDS = len(PROBLEMS)


@kernel
def encode_cells(rules: Floats, vocabulary: Floats, matrix: Floats) -> int:
    """In place, make missing values NaN and numeric categories codes.

    `vocabulary` is (2, categories): each feature's values, ascending, above their codes.
    Returns -1, or cell number · PROBLEM_KINDS + problem for the first bad cell.
    """
    rows, features = len(matrix), len(rules)
    values = pointer(matrix, 0)
    for row in range(rows):
        for feature in range(features):
            cell, rule = row * features + feature, pointer(rules, feature * rules.shape[1])
            value = values[cell]
            # Tests of the rules come first: they are predictable, and gaps in the data are not.
            if rule[MISSING_FROM] <= value <= rule[MISSING_TO]:
                value = np.float64(np.nan)
            if value < rule[LOWEST] or value > rule[HIGHEST]:
                return cell * PROBLEM_KINDS + OUT_OF_RANGE
            if not rule[ALLOW_MISSING] and value != value:
                return cell * PROBLEM_KINDS + MISSING
            if rule[MATCH] != AS_IT_IS and value == value:
                value = _code(vocabulary, int(rule[START]), int(rule[COUNT]), rule[MATCH], value)
            if not rule[ALLOW_UNSEEN] and value == rule[COUNT]:
                return cell * PROBLEM_KINDS + UNSEEN
            values[cell] = value
    return -1


@inline
def _code(
    vocabulary: Floats, start: int, count: int, match: float, value: np.float64
) -> np.float64:
    if match == TRUNCATE:
        value = np.trunc(value)
    elif match == FLOOR_FLOAT32:
        value = np.floor(np.float64(np.float32(value)))
    at = start + count_below(pointer(vocabulary, start), count, float(value))
    return np.float64(vocabulary[1, at] if count and vocabulary[0, at] == value else count)
