"""Has the traffic moved away from the reference rows? docs/drift.md gives the method."""

from weald.analysis.drift.report import Bin, DriftReport, Finding, JointFinding
from weald.analysis.drift.statistics import MIN_ROWS
from weald.analysis.drift.tally import Tally
from weald.analysis.drift.watcher import Watcher

__all__ = ["MIN_ROWS", "Bin", "DriftReport", "Finding", "JointFinding", "Tally", "Watcher"]
