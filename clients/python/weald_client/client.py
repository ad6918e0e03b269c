"""The blocking client."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, Self

import grpc

from weald_client.calls import Exchange, Reply
from weald_client.calls import explanation as explanation_calls
from weald_client.calls import importance as importance_calls
from weald_client.calls import models as models_calls
from weald_client.calls import prediction as prediction_calls
from weald_client.calls import similarity as similarity_calls
from weald_client.credentials import Tls, token_metadata
from weald_client.errors import from_rpc_error
from weald_client.v1.service_pb2_grpc import ForestServiceStub

Arguments = ParamSpec("Arguments")

# The server limits its replies, and says how many rows would fit.
CHANNEL_OPTIONS = (("grpc.max_receive_message_length", -1),)


def _blocking(
    build: Callable[Arguments, Exchange[Reply]],
) -> Callable[Concatenate["Client", Arguments], Reply]:
    @wraps(build, assigned=("__name__", "__doc__"))
    def method(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Reply:
        return client.send(build(*args, **kwargs))

    return method


class Client:
    """A connection to a Weald server. Safe to share between threads.

    Rows are an array, a data frame (pandas, Polars, Arrow), a dict of columns or a list of records.
    `timeout` is in seconds, for each call that does not give its own.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8500",
        *,
        timeout: float | None = 60.0,
        token: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._metadata = token_metadata(token)
        self._channel = (
            grpc.secure_channel(address, tls.credentials(), CHANNEL_OPTIONS)
            if tls
            else grpc.insecure_channel(address, CHANNEL_OPTIONS)
        )
        self._stub = ForestServiceStub(self._channel)
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def send(self, exchange: Exchange[Reply]) -> Reply:
        timeout = self._timeout if exchange.timeout is None else exchange.timeout
        try:
            response = getattr(self._stub, exchange.rpc)(exchange.request, timeout, self._metadata)
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from None
        return exchange.parse(response)

    predict = _blocking(prediction_calls.predict)
    predict_proba = _blocking(prediction_calls.predict_proba)

    importance = _blocking(importance_calls.importance)
    explain = _blocking(explanation_calls.explain)
    decision_path = _blocking(explanation_calls.decision_path)
    leaves = _blocking(explanation_calls.leaves)

    similarity = _blocking(similarity_calls.similarity)
    neighbors = _blocking(similarity_calls.neighbors)
    outlier_score = _blocking(similarity_calls.outlier_score)

    models = _blocking(models_calls.models)
    describe = _blocking(models_calls.describe)
