"""Predict and PredictProba."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

import numpy as np

from weald.analysis import amounts
from weald.engine.encoder import Rows
from weald.engine.threads import check_deadline
from weald.errors import InputError
from weald.forest import Forest
from weald_client.arrays import read_array, write_array
from weald_client.calls.amounts import read_amounts
from weald_client.rows import is_readable
from weald_client.v1 import prediction_pb2 as messages
from weald_server.core.call import Call
from weald_server.core.lanes import standing_aside
from weald_server.core.served import Served
from weald_server.core.shadow import Trial
from weald_server.handlers.rpcs import rpc

_PLAIN = Forest.predict, Forest.predict_proba


@rpc("Predict", "scoring")
def predict(call: Call, request: messages.PredictRequest) -> messages.PredictResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    X = call.read(served.forest, request.rows)
    call.limit_reply(call.rows, len(served.forest.schema.targets) * (1 + request.spread), readable)
    spread = served.forest.spread(X, chosen=True) if request.spread else None
    call.test = request.test_call
    method = _method(call, request, X, Forest.predict)
    predictions = score(call, served, method, X, _base_margin(request))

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
    method = _method(call, request, X, Forest.predict_proba)
    answer = score(call, served, method, X, _base_margin(request))

    reply = messages.PredictProbaResponse.FromString(_reply_head(served, readable))
    for index, values in enumerate(answer if len(targets) > 1 else (answer,)):
        write_array(reply.targets[index].probabilities, values, readable)
    if spread is not None:
        for message, values in zip(
            reply.targets, spread if len(targets) > 1 else [spread], strict=True
        ):
            write_array(message.spread, values, readable)
    return reply


def score(call: Call, served: Served, method: Callable[..., Any], X: Any, base_margin: Any) -> Any:
    """The way of all rows that count as a model's traffic, whichever protocol brought them."""
    # Encoding a lone row apart costs as much as scoring it, so the tally encodes many at a time.
    lone = type(X) is np.ndarray and len(X) == 1 and X.dtype.kind == "f" and method in _PLAIN
    rows: Any = X if lone else served.forest.encode(X)
    answer = method(served.forest, rows, base_margin=base_margin)
    if call.test:
        return answer
    if served.tally:
        (served.tally.add_row if lone else served.tally.add)(rows)
    if call.shadow:
        call.core.shadows.offer(Trial(call.shadow, served, X, len(rows), base_margin))
    return answer


def amounts_for(what: str, message: messages.Amounts, forest: Forest, rows: Rows, X: Any) -> Any:
    """(rows, features). `X` is the rows as read, if their columns came in an order."""
    return amounts.read_amounts(what, read_amounts(message, what), forest.schema, rows.values, X)


def _method(
    call: Call,
    request: messages.PredictRequest | messages.PredictProbaRequest,
    X: Any,
    plain: Callable[..., Any],
) -> Callable[..., Any]:
    """A lane is chosen before the request is read, so a call with sigma changes lanes here."""
    if not request.HasField("sigma"):
        return plain
    if request.spread:
        raise InputError("spread is of the trees' answers for exact values; send it or sigma")

    def with_errors(forest: Forest, rows: Rows, base_margin: Any) -> Any:
        def work() -> Any:
            check_deadline()
            ordered = X if request.rows.names else None
            sigma = amounts_for("sigma", request.sigma, forest, rows, ordered)
            return plain(forest, rows, sigma=sigma, base_margin=base_margin)

        if (lane := call.core.lanes["analysis"]).full:
            raise call.core.overloaded(lane)
        with standing_aside():
            return lane.submit(copy_context().run, work).result()

    return with_errors


def _reply_head(served: Served, readable: bool) -> bytes:
    """What all of a version's PredictProba replies share. Parsing it is quicker than writing it."""
    if readable not in served.reply_heads:
        head = messages.PredictProbaResponse(model=served.name, version=served.version)
        for target in served.forest.schema.targets:
            write_array(head.targets.add().classes, np.array(target.classes), readable)
        served.reply_heads[readable] = head.SerializeToString()
    return served.reply_heads[readable]


def _base_margin(request: messages.PredictRequest | messages.PredictProbaRequest) -> Any:
    return read_array(request.base_margin) if request.HasField("base_margin") else None
