"""Answers for rows whose values have Gaussian errors."""

from weald.analysis.noise.answers import Noise

__all__ = ["Noise"]
