"""How well a model does on true outcomes, and which feature hurts. See docs/monitoring.md."""

from weald.analysis.feedback.bins import FeatureBins
from weald.analysis.feedback.grader import Grader
from weald.analysis.feedback.sums import Sums
from weald.analysis.feedback.verdict import Verdict, judge, next_baseline

__all__ = ["FeatureBins", "Grader", "Sums", "Verdict", "judge", "next_baseline"]
