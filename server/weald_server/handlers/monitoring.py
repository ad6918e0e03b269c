"""Drift and Feedback."""

import hashlib
import time
from functools import partial
from itertools import pairwise

import numpy as np

from weald.analysis.drift import Finding
from weald.errors import InputError
from weald.model.arrays import Floats, Integers
from weald.rollout import LIVE, interface
from weald_client.arrays import read_array, read_labels
from weald_client.v1 import monitoring_pb2 as messages
from weald_server.core.call import Call
from weald_server.core.core import Core
from weald_server.handlers.rpcs import rpc
from weald_server.monitor.messages import Graded, Outcomes, Subject
from weald_server.settings import Settings

_MOST_ID_BYTES = 256
# The windows that one call may fill, and the features of all of them together.
_MOST_PARTS, _MOST_PART_FEATURES = 256, 20_000
_YEAR_2000, _CLOCK_SKEW = 946_684_800, 86_400
_GIVE_WAY_SECONDS, _YIELD_SECONDS = 0.005, 0.0001


@rpc("Drift", "analysis")
def drift(call: Call, request: messages.DriftRequest) -> messages.DriftResponse:
    served = call.serve_version(request.model, request.version or LIVE)
    report = served.forest.drift(call.encode(served.forest, request.rows))
    reply = messages.DriftResponse(
        model=served.name,
        version=served.version,
        state=report.state,
        rows=report.rows,
        moved=report.features,
        features=map(_finding, report.by_drift),
        predictions=map(_finding, report.predictions),
    )
    if joint := report.joint:
        reply.joint.distance, reply.joint.p_value = joint.distance, joint.p_value
        reply.joint.severity = joint.severity
    return reply


@rpc("Feedback", "feedback")
def feedback(call: Call, request: messages.FeedbackRequest) -> messages.FeedbackResponse:
    """It answers only once the monitor has the sums, so no queue of outcomes can be lost."""
    if not request.version:
        raise InputError("feedback needs the version that made the predictions, from their reply")
    if not 0 < len(request.id.encode()) <= _MOST_ID_BYTES:
        raise InputError(
            f"feedback needs an id of up to {_MOST_ID_BYTES} bytes, the same each time that the "
            "call is sent, so that it is counted once"
        )
    core, served = call.core, call.serve_version(request.model, str(request.version))
    grader, schema = served.grader, served.forest.schema
    rows = call.encode(served.forest, request.rows)
    if not (len(rows) and request.HasField("labels")):
        raise InputError("feedback needs rows and their labels")
    truth = grader.truth(read_labels(request.labels), len(rows))
    times = _times(request, len(rows), core.clock())
    base = read_array(request.base_margin) if request.HasField("base_margin") else None
    if base is not None and base.shape[:1] != (len(rows),):
        raise InputError(f"base_margin must have an entry for each of the {len(rows)} rows")

    lineage, parts = interface(schema), []
    bins = core.monitor.bins(served.name, lineage) or grader.bins
    most = int(np.clip(_MOST_PART_FEATURES // len(bins), 1, _MOST_PARTS))
    for part in _parts(times, core.settings, most):
        sums = grader.grade(
            rows[part],
            truth[part],
            bins=bins,
            base_margin=None if base is None else base[part],
            explained=max(grader.affordable * len(part) // len(rows), grader.fewest_explained),
            pause=partial(_give_way, core),
        )
        parts.append(Graded.of(served.version, times[part], sums))

    classes = len(schema.targets[0].classes)
    subject = Subject(lineage, schema.names, classes, grader.loss_kind, bins)
    digest = hashlib.blake2b(request.id.encode(), digest_size=16).digest()
    if not core.monitor.feedback(
        Outcomes(served.name, digest, subject, parts, request.new_baseline)
    ):
        call.rows = 0
    return messages.FeedbackResponse(
        model=served.name, version=served.version, rows=len(rows), repeated=not call.rows
    )


def _finding(finding: Finding) -> messages.DriftFinding:
    return messages.DriftFinding(
        name=finding.name,
        distance=finding.distance,
        p_value=finding.p_value,
        severity=finding.severity,
        reliance=finding.reliance,
        bins=[messages.DriftBin(**each._asdict()) for each in finding.bins],
    )


def _times(request: messages.FeedbackRequest, rows: int, now: float) -> Floats:
    times = np.array(request.predicted_at)
    if len(times) not in (1, rows):
        raise InputError("predicted_at needs one time for all the rows, or one for each")
    if not (sound := (times >= _YEAR_2000) & (times <= now + _CLOCK_SKEW)).all():
        raise InputError(
            f"predicted_at, row {sound.argmin()}: the time is missing, in the future or before "
            "2000; give it in seconds since 1970, not milliseconds"
        )
    return np.broadcast_to(times, rows)


def _parts(times: Floats, settings: Settings, most: int) -> list[Integers]:
    """The rows by time, cut where windows would have closed had the outcomes come one by one."""
    order = np.argsort(times, kind="stable")
    ordered, cuts = times[order], [0]
    least = max(settings.outcome_window_rows, len(times) // most)
    while True:
        last = np.searchsorted(ordered, ordered[cuts[-1]] + settings.outcome_window_seconds)
        cut = max(int(last) + 1, cuts[-1] + least)
        if cut + least > len(times):
            return [order[start:end] for start, end in pairwise([*cuts, len(times)])]
        cuts.append(cut)


def _give_way(core: Core) -> None:
    # A call may also be waiting unseen, for the core: Linux lets a thread finish its time slice.
    time.sleep(_GIVE_WAY_SECONDS if core.lanes["scoring"].waiting else _YIELD_SECONDS)
