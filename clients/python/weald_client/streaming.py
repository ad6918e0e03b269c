"""What both clients need of PredictStream."""

from collections import deque
from collections.abc import Callable
from typing import Any

from weald_client.calls import Exchange, Version, prediction
from weald_client.errors import ClientError, InputError, from_status
from weald_client.v1 import stream_pb2 as messages

Outcome = prediction.Predictions | prediction.Probabilities | ClientError


class Stream:
    """Pairs each response with the request that it answers."""

    def __init__(self, model: str, proba: bool, version: Version) -> None:
        build: Any = prediction.predict_proba if proba else prediction.predict
        self._build: Callable[[Any], Exchange[Any]] = lambda X: build(model, X, version=version)
        self._field = "predict_proba" if proba else "predict"
        self._sent: deque[Callable[[Any], Outcome] | InputError] = deque()
        # grpcio would log what the caller's iterable raises, and report only that the call failed.
        self.interruption: Exception | None = None

    def request(self, X: Any) -> messages.PredictStreamRequest:
        try:
            exchange = self._build(X)
        except InputError as error:  # an empty request keeps its place in the order
            self._sent.append(error)
            return messages.PredictStreamRequest()
        self._sent.append(exchange.parse)
        fields: dict[str, Any] = {self._field: exchange.request}
        return messages.PredictStreamRequest(**fields)

    def outcome(self, response: messages.PredictStreamResponse) -> Outcome:
        parse = self._sent.popleft()
        if isinstance(parse, InputError):
            return parse
        if response.HasField("failure"):
            return from_status(response.failure.code, response.failure.message)
        return parse(getattr(response, self._field))
