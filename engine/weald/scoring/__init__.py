"""Scores a table of any size into a file. docs/scoring.md is the manual."""

from weald.scoring.job import score
from weald.scoring.scorer import Request

__all__ = ["Request", "score"]
