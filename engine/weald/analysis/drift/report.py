"""The verdict on a window of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from weald.model.arrays import Floats


class Bin(NamedTuple):
    label: str
    reference: float  # the share of the reference rows
    current: float  # and of the window's


@dataclass(frozen=True)
class Evidence:
    distance: float  # Hellinger, from 0 (alike) to 1 (nothing in common)
    p_value: float  # corrected for every test of the window
    severity: float  # comparable between windows of any size; 1 or more is an alarm

    @property
    def drifted(self) -> bool:
        return self.severity >= 1


@dataclass(frozen=True)
class Finding(Evidence):
    """How one feature, or one column of predictions, compares with the reference."""

    name: str
    reliance: float  # the feature's share of the model's importance; 0 for predictions
    _counts: Floats = field(repr=False, compare=False)  # (2, slots): reference, current
    _slot: int = field(repr=False)
    _labels: Callable[[], dict[int, str]] = field(repr=False, compare=False)

    @property
    def impact(self) -> float:
        return self.distance * self.reliance

    @cached_property
    def bins(self) -> tuple[Bin, ...]:
        """The two distributions side by side, without the bins that are empty in both."""
        return tuple(bin for bin in self._all_bins.values() if bin.reference or bin.current)

    @property
    def moved_most(self) -> Bin:
        return self._all_bins.get(self._slot) or next(iter(self._all_bins.values()))

    @cached_property
    def _all_bins(self) -> dict[int, Bin]:
        shares = self._counts / np.maximum(self._counts.sum(axis=1, keepdims=True), 1)
        return {
            slot: Bin(label, *shares[:, slot].tolist()) for slot, label in self._labels().items()
        }


@dataclass(frozen=True)
class JointFinding(Evidence):
    """The worst of the joint distribution's histograms."""

    features: tuple[str, ...]  # those that define its cell that has moved most
    rows: int  # how many of the window's rows were sampled for it


@dataclass(frozen=True)
class DriftReport:
    """With too few rows there are no findings, which would be noise and could show one patient."""

    state: Literal["too_few_rows", "stable", "drifted"]
    rows: int
    by_drift: tuple[Finding, ...] = field(default=(), repr=False)  # every feature, worst first
    predictions: tuple[Finding, ...] = ()
    joint: JointFinding | None = None
    # Names that moved, worst first. If only the joint distribution did, those that it points to.
    features: list[str] = field(default_factory=list)

    @property
    def alarm(self) -> bool:
        return self.state == "drifted"

    @property
    def by_impact(self) -> tuple[Finding, ...]:
        """Every feature: those that drifted first, and then by distance times reliance."""
        return tuple(sorted(self.by_drift, key=lambda each: (not each.drifted, -each.impact)))
