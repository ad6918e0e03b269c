"""What workers and replicas tell the monitor, and the one encoding of that and of the history."""

import io
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import msgspec
import numpy as np

from weald.analysis.feedback import FeatureBins, Sums
from weald.model.arrays import Floats, Integers
from weald_server.monitor.views import Serving, Viewable

Value = TypeVar("Value")


@dataclass(frozen=True)
class Counted:
    """Rows that one version has scored, as drift counts."""

    model: str
    version: int
    published: str  # tells it from an earlier version of that number, in a registry made anew
    counts: Integers


@dataclass(frozen=True)
class Report:
    """What a process has scored since its last report. It is sent until it has been taken."""

    sender: str
    number: int  # counts up, so that one sent twice is taken once
    seconds: float  # when to expect the next; 0 if this is the last
    serving: dict[str, Serving]
    traffic: dict[str, list[int]]  # by model: rows, errors, and the calls in each latency bucket
    counted: list[Counted]


@dataclass(frozen=True)
class Graded:
    """Outcomes of one version, with the first, mean and last time of their predictions."""

    start: float
    time: float
    end: float
    versions: tuple[int, ...]
    sums: Sums

    @classmethod
    def of(cls, version: int, times: Floats, sums: Sums) -> "Graded":
        # Each of these times can be one patient's, so they are rounded to the minute.
        start, end = float(times.min() // 60 * 60), float(-(-times.max() // 60) * 60)
        return cls(start, round(times.mean() / 60) * 60.0, end, (version,), sums)

    def __add__(self, other: "Graded") -> "Graded":
        sums = self.sums + other.sums
        return Graded(
            min(self.start, other.start),
            self.time + (other.time - self.time) * other.sums.rows / sums.rows,
            max(self.end, other.end),
            tuple(sorted({*self.versions, *other.versions})),
            sums,
        )


@dataclass(frozen=True)
class Subject:
    """What versions must share for their outcomes to be counted together."""

    interface: str
    features: tuple[str, ...]
    classes: int
    loss_kind: Literal["log_loss", "squared_error"]
    bins: tuple[FeatureBins, ...]


@dataclass(frozen=True)
class Outcomes:
    """One Feedback call."""

    model: str
    digest: bytes  # of the call's id, which might name a patient
    subject: Subject
    parts: list[Graded]  # in order of time; if there are several, each fills a window
    new_baseline: bool

    @property
    def rows(self) -> int:
        return sum(part.sums.rows for part in self.parts)


class Link(Viewable, Protocol):
    """The monitor, in this process or another. Calls block, and may raise MonitorDownError."""

    def report(self, report: Report) -> None: ...

    def bins(self, model: str, interface: str) -> tuple[FeatureBins, ...] | None:
        """Those of the first version that had outcomes, which later ones must use."""
        ...

    def feedback(self, outcomes: Outcomes) -> bool:
        """Count them, and return True; or False if that call has been counted before."""
        ...


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_from_array)


def decode(content: bytes, kind: type[Value]) -> Value:
    return msgspec.msgpack.decode(content, type=kind, dec_hook=_to_array)


def _from_array(array: np.ndarray) -> bytes:
    np.save(stream := io.BytesIO(), array, allow_pickle=False)
    return stream.getvalue()


def _to_array(_: type, content: bytes) -> Any:
    return np.load(io.BytesIO(content), allow_pickle=False)
