"""Verify."""

import numpy as np

from weald.analysis.verification import TIME_LIMIT
from weald_client.arrays import write_array
from weald_client.rows import is_readable, write_rows
from weald_client.v1 import verification_pb2 as messages
from weald_server.core.call import Call
from weald_server.handlers.prediction import amounts_for
from weald_server.handlers.rpcs import rpc


@rpc("Verify", "analysis")
def verify(call: Call, request: messages.VerifyRequest) -> messages.VerifyResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    forest, names = served.forest, served.forest.schema.names
    X = call.read(forest, request.rows)
    call.limit_reply(call.rows, 2 * len(names) + 3, readable)
    call.limit_memory(call.rows, 8 * 12 * len(names))
    rows = forest.encode(X)
    result = forest.verify(
        rows,
        amounts_for("radius", request.radius, forest, rows, X if request.rows.names else None),
        tolerance=request.tolerance if request.HasField("tolerance") else None,
        time_limit=request.time_limit if request.HasField("time_limit") else TIME_LIMIT,
        smallest_radius=request.smallest_radius,
    )

    verdicts = np.select(
        [result.robust, result.undecided],
        [messages.VERDICT_ROBUST, messages.VERDICT_UNDECIDED],
        messages.VERDICT_NOT_ROBUST,
    )
    reply = messages.VerifyResponse(
        model=served.name, version=served.version, verdicts=verdicts.tolist(), features=names
    )
    write_array(reply.changes, result.changes, readable)
    write_rows(reply.counterexamples, dict(zip(names, result.counterexamples.T, strict=True)))
    if result.smallest_radius is not None:
        write_array(reply.smallest_radius, result.smallest_radius, readable)
    return reply
