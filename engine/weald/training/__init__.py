"""Training jobs, on scikit-learn. docs/training.md is their manual."""

from weald.training.job import Training, train
from weald.training.options import Options
from weald.training.report import Report

__all__ = ["Options", "Report", "Training", "train"]
