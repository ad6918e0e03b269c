"""PredictStream. Each stream has a thread of its own, so an idle one holds up no lane."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from weald.errors import InputError
from weald_client.v1 import stream_pb2 as messages
from weald_server.adapters.grpc_guard import authorization
from weald_server.adapters.grpc_status import abort, on, parsed, refusal
from weald_server.core.call import Call
from weald_server.core.core import Core
from weald_server.errors import REFUSALS, NotReadyError, details_of, status_of
from weald_server.handlers import RPCS

RPC = "PredictStream"
_CALLS = {"predict": "Predict", "predict_proba": "PredictProba"}

Send = Callable[[bytes | None], None]  # None ends the stream


class Streams:
    def __init__(self, core: Core) -> None:
        self._core, self._most = core, core.settings.max_streams
        self._pool = ThreadPoolExecutor(self._most, "weald-stream")
        self._admitted = 0  # only the polling thread adds to this
        self._finished = 0
        self._enders: set[Callable[[], None]] = set()
        self._stopping = False
        self._lock = threading.Lock()
        self._refusal = refusal(lambda: core.crowded(RPC))

        def behaviour(*arguments: Any) -> None:
            self._run(*arguments)

        # grpcio then passes a function that sends, with which another thread can end the stream.
        behaviour.experimental_non_blocking = True  # type: ignore[attr-defined]
        self._handler: Any = grpc.stream_stream_rpc_method_handler(on(self._pool, behaviour))

    def handler(self) -> Any:
        if self._admitted - self._finished >= self._most:
            return self._refusal
        self._admitted += 1
        return self._handler

    def end(self) -> None:
        """End every stream with UNAVAILABLE, once it has answered the message that it is on."""
        with self._lock:
            self._stopping, enders = True, list(self._enders)
        for end in enders:  # each on a thread, since a client that reads nothing holds up its own
            threading.Thread(target=end, daemon=True).start()

    def close(self) -> None:
        self._pool.shutdown(wait=False)

    def _run(self, requests: Iterator[bytes], context: grpc.ServicerContext, send: Send) -> None:
        turn, header = threading.Lock(), authorization(context.invocation_metadata())

        def end(stopping: bool = True) -> None:
            with turn:
                if context.is_active():
                    if stopping:
                        context.set_code(grpc.StatusCode.UNAVAILABLE)
                        context.set_details("the server is stopping; open another stream")
                    send(None)

        with self._lock:
            self._enders.add(end)
        try:
            if self._stopping or not self._core.loaded:
                raise NotReadyError("the server is starting or stopping; try again shortly")
            for content in requests:
                self._core.guard.check("predict", header)  # a stream may outlive its token
                with turn:
                    if self._stopping or not context.is_active():
                        break
                    send(self._answer(content, context.time_remaining()))
            end(self._stopping)
        except REFUSALS as error:
            abort(context, error)
        finally:
            with self._lock:
                self._enders.remove(end)
                self._finished += 1

    def _answer(self, content: bytes, seconds: float) -> bytes:
        try:
            return self._core.run(RPC, _handle, content, seconds)
        except REFUSALS as error:
            code = grpc.StatusCode[status_of(error).code].value[0]
            failure = messages.Failure(code=code, message=details_of(error))
            return messages.PredictStreamResponse(failure=failure).SerializeToString()


def _handle(call: Call, content: bytes) -> bytes:
    request = parsed(messages.PredictStreamRequest, content)
    field = request.WhichOneof("call")
    if field is None:
        raise InputError("a message in the stream must set predict or predict_proba")
    reply: dict[str, Any] = {field: RPCS[_CALLS[field]].handler(call, getattr(request, field))}
    return messages.PredictStreamResponse(**reply).SerializeToString()
