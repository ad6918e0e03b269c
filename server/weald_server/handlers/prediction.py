"""Predict and PredictProba."""

from collections.abc import Callable
from typing import Any

import numpy as np

from weald.forest import Forest
from weald_client.arrays import read_array, write_array
from weald_client.rows import is_readable
from weald_client.v1 import prediction_pb2 as messages
from weald_server.core.core import Call
from weald_server.core.served import Served
from weald_server.core.shadow import Trial
from weald_server.handlers.rpcs import rpc


@rpc("Predict", "scoring")
def predict(call: Call, request: messages.PredictRequest) -> messages.PredictResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    X = call.read(served.forest, request.rows)
    call.limit_reply(call.rows, len(served.forest.schema.targets) * (1 + request.spread), readable)
    spread = served.forest.spread(X, chosen=True) if request.spread else None
    call.test = request.test_call
    predictions = score(call, served, Forest.predict, X, _base_margin(request))

    reply = messages.PredictResponse(model=served.name, version=served.version)
    write_array(reply.predictions, predictions, readable)
    if spread is not None:
        write_array(reply.spread, spread, readable)
    return reply


@rpc("PredictProba", "scoring")
def predict_proba(
    call: Call, request: messages.PredictProbaRequest
) -> messages.PredictProbaResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    targets = served.forest.schema.targets
    X = call.read(served.forest, request.rows)
    classes = sum([len(target.classes) for target in targets])
    call.limit_reply(call.rows, classes * (1 + request.spread), readable)
    spread = served.forest.spread(X) if request.spread else None
    call.test = request.test_call
    answer = score(call, served, Forest.predict_proba, X, _base_margin(request))

    reply = messages.PredictProbaResponse(model=served.name, version=served.version)
    for target, values in zip(targets, answer if len(targets) > 1 else [answer], strict=True):
        message = reply.targets.add()
        write_array(message.classes, np.array(target.classes), readable)
        write_array(message.probabilities, values, readable)
    if spread is not None:
        for message, values in zip(
            reply.targets, spread if len(targets) > 1 else [spread], strict=True
        ):
            write_array(message.spread, values, readable)
    return reply


def score(call: Call, served: Served, method: Callable[..., Any], X: Any, base_margin: Any) -> Any:
    """The way of all rows that count as a model's traffic, whichever protocol brought them."""
    rows = served.forest.encode(X)
    answer = method(served.forest, rows, base_margin=base_margin)
    if call.test:
        return answer
    if served.tally:
        served.tally.add(rows)
    if call.shadow:
        call.core.shadows.offer(Trial(call.shadow, served, X, len(rows), base_margin))
    return answer


def _base_margin(request: messages.PredictRequest | messages.PredictProbaRequest) -> Any:
    return read_array(request.base_margin) if request.HasField("base_margin") else None
