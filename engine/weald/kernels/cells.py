"""Checks a matrix against the features' rules, and puts it in the form that the trees read."""

from typing import Any, NamedTuple

import numpy as np

from weald.kernels.frozen import thaw
from weald.kernels.jit import inline, kernel
from weald.kernels.rank import count_below
from weald.kernels.simd import pointer
from weald.model.arrays import Floats, Indices

# The rows of the table of rules, which has a column for each feature.
LOWEST, HIGHEST, ALLOW_MISSING, MISSING_FROM, MISSING_TO, ALLOW_UNSEEN, MATCH, START, COUNT = range(
    9
)
# MATCH is one of these. START and COUNT place a feature's numeric categories in the vocabulary,
# or with NONE_OF, the numbers that it excludes.
AS_IT_IS, EXACT, TRUNCATE, FLOOR_FLOAT32, NONE_OF = range(5)
# What can be wrong with a cell.
OUT_OF_RANGE, MISSING, UNSEEN, EXCLUDED = PROBLEMS = range(4)
PROBLEM_KINDS = len(PROBLEMS)


class Rules(NamedTuple):
    table: Floats
    recoded: Indices  # the features that have a missing range, categories or excluded numbers
    vocabulary: Floats  # (2, categories) each feature's values, ascending, above their codes


@kernel
def encode_cells(address: int, kind: Any, matrix: Floats) -> int:
    """In place, make missing values NaN and numeric categories codes.

    Returns -1, or cell number · PROBLEM_KINDS + problem for a bad cell in the first bad row.
    """
    rules: Rules = thaw(address, kind)
    table, features = rules.table, int(rules.table.shape[1])
    lowest, highest = pointer(table, LOWEST * features), pointer(table, HIGHEST * features)
    allow_missing = pointer(table, ALLOW_MISSING * features)
    for row in range(len(matrix)):
        values = pointer(matrix, row * features)
        for feature in rules.recoded:
            if table[MISSING_FROM, feature] <= values[feature] <= table[MISSING_TO, feature]:
                values[feature] = np.nan
        # With no branch in it, this loop runs on vectors.
        faults = 0
        for feature in range(features):
            faults += _is_bad(
                values[feature], lowest[feature], highest[feature], allow_missing[feature]
            )
        for feature in range(features if faults else 0):
            value = values[feature]
            if _is_bad(value, lowest[feature], highest[feature], allow_missing[feature]):
                problem = MISSING if value != value else OUT_OF_RANGE
                return (row * features + feature) * PROBLEM_KINDS + problem
        for feature in rules.recoded:
            count, match = int(table[COUNT, feature]), table[MATCH, feature]
            if match != AS_IT_IS and values[feature] == values[feature]:
                start = int(table[START, feature])
                code = _code(rules.vocabulary, start, count, match, values[feature])
                if match != NONE_OF:
                    values[feature] = code
                elif code != count:
                    return int(row * features + feature) * PROBLEM_KINDS + EXCLUDED
            if not table[ALLOW_UNSEEN, feature] and values[feature] == count:
                return int(row * features + feature) * PROBLEM_KINDS + UNSEEN
    return -1


@inline
def _is_bad(value: float, lowest: float, highest: float, allow_missing: float) -> bool:
    return (value < lowest) | (value > highest) | (value != value) & (allow_missing == 0)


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
