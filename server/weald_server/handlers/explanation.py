"""Explain, Leaves and DecisionPath."""

import numpy as np

from weald.analysis.shap import Explanation
from weald.engine.encoder import Rows
from weald.errors import InputError
from weald.forest import Forest
from weald_client.arrays import read_labels, write_array
from weald_client.rows import is_readable
from weald_client.v1 import explanation_pb2 as messages
from weald_server.core.call import Call
from weald_server.handlers.rpcs import rpc


@rpc("Explain", "analysis")
def explain(call: Call, request: messages.ExplainRequest) -> messages.ExplainResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    forest = served.forest
    rows = call.encode(forest, request.rows)
    features, outputs = len(forest.schema.features), forest.model.trees.outputs
    values = outputs * features ** (2 if request.interactions else 1)
    sent = outputs * (2 * min(request.top, features) + 1) if request.top else values
    call.limit_reply(len(rows), sent, readable)
    call.limit_memory(len(rows), 4 * 8 * values)
    explained = _explanation(call, forest, rows, request)

    reply = messages.ExplainResponse(
        model=served.name, version=served.version, units=explained.units
    )
    names = np.array(forest.schema.names, object)
    write_array(reply.base, explained.base, readable)
    if request.top:
        top = explained.top(request.top)
        write_array(reply.rest, top.rest, readable)
    write_array(reply.values, top.values if request.top else explained.values, readable)
    write_array(reply.features, names[top.features] if request.top else names, readable)
    return reply


def _explanation(
    call: Call, forest: Forest, rows: Rows, request: messages.ExplainRequest
) -> Explanation:
    background: Rows | str | None = "stored" if request.stored_background else None
    if request.HasField("background"):
        background = call.encode(forest, request.background)
    if request.interactions:
        if background is not None or request.HasField("labels") or request.top:
            raise InputError("interactions take no background, labels or top")
        return forest.shap_interactions(rows)
    if request.HasField("labels"):
        against = "stored" if background is None else background
        return forest.loss_shap(rows, read_labels(request.labels), background=against)
    return forest.shap(rows, background=background)


@rpc("Leaves", "scoring")
def leaves(call: Call, request: messages.LeavesRequest) -> messages.LeavesResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    rows = call.encode(served.forest, request.rows)
    call.limit_reply(len(rows), served.forest.model.trees.count, readable)
    reply = messages.LeavesResponse(model=served.name, version=served.version)
    write_array(reply.leaves, served.forest.leaves(rows), readable)
    return reply


@rpc("DecisionPath", "analysis")
def decision_path(
    call: Call, request: messages.DecisionPathRequest
) -> messages.DecisionPathResponse:
    served = call.serve(request)
    rows, trees = call.encode(served.forest, request.rows), served.forest.model.trees
    call.limit_reply(len(rows), 2 * trees.topology.max_depth + trees.width, readable=True)
    reply = messages.DecisionPathResponse(model=served.name, version=served.version)
    for path in served.forest.decision_path(rows, request.tree):
        message = reply.paths.add(leaf=path.leaf, values=path.values)
        for step in path.steps:
            message.steps.add(feature=step.feature, question=step.question, answer=step.answer)
    return reply
