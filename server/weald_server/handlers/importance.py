"""Importance."""

from typing import Any

from weald.errors import InputError
from weald_client.arrays import read_labels
from weald_client.v1 import importance_pb2 as messages
from weald_server.core.call import Call
from weald_server.handlers.rpcs import rpc


@rpc("Importance", "analysis")
def importance(call: Call, request: messages.ImportanceRequest) -> messages.ImportanceResponse:
    served = call.serve(request)
    forest = served.forest
    rows = call.encode(forest, request.rows) if request.HasField("rows") else None
    kind = request.kind or ("mean_abs_shap" if rows is not None else forest.default_importance)
    reply = messages.ImportanceResponse(model=served.name, version=served.version, kind=kind)
    if kind != "permutation":
        for name, value in forest.importance(kind, rows).items():
            reply.features.add(name=name, value=value)
        return reply

    if rows is None or not request.HasField("labels"):
        raise InputError("permutation importance needs rows and their labels")
    metric: Any = request.metric or "loss"
    measured = forest.permutation_importance(
        rows,
        read_labels(request.labels),
        metric=metric,
        repeats=request.repeats or 5,
        seed=request.seed,
    )
    reply.metric = measured.metric
    for name, value in measured.mean.items():
        reply.features.add(name=name, value=value, deviation=measured.deviation[name])
    return reply
