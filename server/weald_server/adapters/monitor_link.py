"""Both ends of the link to a monitor in another process: gRPC, with messages in msgpack."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_type_hints

import grpc
import msgspec

from weald.analysis.feedback import FeatureBins
from weald.errors import InputError, NotFoundError
from weald_client.credentials import token_metadata
from weald_client.errors import InputError as ClientInputError
from weald_server.adapters.address import Address
from weald_server.adapters.grpc_status import abort, on
from weald_server.errors import REFUSALS, InternalError, MonitorDownError
from weald_server.logs import log_fault
from weald_server.monitor.messages import Link, Outcomes, Report, decode, encode
from weald_server.monitor.views import ModelHistory, Overview
from weald_server.security.followed import Followed
from weald_server.settings import MIB, Settings

SERVICE = "weald.v1.MonitorService"
OPTIONS = (
    ("grpc.max_receive_message_length", 512 * MIB),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.use_local_subchannel_pool", 1),
)
_TIMEOUT_SECONDS = 10
_PASSED_ON = {
    grpc.StatusCode.INVALID_ARGUMENT: InputError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
}


def monitor_service(monitor: Link, pool: ThreadPoolExecutor) -> grpc.GenericRpcHandler:
    methods = monitor.report, monitor.bins, monitor.feedback, monitor.overview, monitor.history
    return service(pool, *methods)


def service(pool: ThreadPoolExecutor, *methods: Callable[..., Any]) -> grpc.GenericRpcHandler:
    """Each method by its name. A request is its arguments, which must fit its annotations."""
    handlers: dict[str, Any] = {
        method.__name__: grpc.unary_unary_rpc_method_handler(on(pool, _answering(method)))
        for method in methods
    }
    return grpc.method_handlers_generic_handler(SERVICE, handlers)


def _answering(method: Callable[..., Any]) -> Callable[..., bytes]:
    *kinds, _ = get_type_hints(method).values()
    arguments: Any = tuple.__class_getitem__(tuple(kinds))

    def answer(content: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return encode(method(*decode(content, arguments)))
        except REFUSALS as error:
            abort(context, error)
        except msgspec.DecodeError:
            abort(context, InputError("the monitor cannot read this; run the same Weald on both"))
        except Exception as error:
            log_fault("fault in the monitor", error, method=method.__name__)
            abort(context, InternalError("the monitor failed; its log says where"))

    return answer


class RemoteMonitor:
    """`weald monitor`, with this server's token and certificate; or a worker's supervisor."""

    def __init__(self, target: str, settings: Settings | None = None) -> None:
        self._target = target
        settings = settings or Settings()
        files = settings.monitor_ca, settings.tls_key, settings.tls_cert
        # Each is made anew when its files change.
        self._channel = Followed(
            [*filter(None, files)] if settings.monitor_ca else [],
            self._connect,
            settings.poll_seconds,
        )
        self._metadata = Followed(
            [*filter(None, [settings.monitor_token_file])], _metadata, settings.poll_seconds
        )

    @classmethod
    def of(cls, settings: Settings) -> "RemoteMonitor":
        return cls(str(Address.parse(settings.monitor)), settings)

    def close(self) -> None:
        self._channel.get().close()

    def report(self, report: Report) -> None:
        self.call("report", None, report)

    def bins(self, model: str, interface: str) -> tuple[FeatureBins, ...] | None:
        return tuple(self.call("bins", list[FeatureBins] | None, model, interface) or ()) or None

    def feedback(self, outcomes: Outcomes) -> bool:
        return bool(self.call("feedback", bool, outcomes))

    def overview(self) -> Overview:
        overview: Overview = self.call("overview", Overview)
        return overview

    def history(self, name: str, seconds: float | None = None, points: int = 300) -> ModelHistory:
        history: ModelHistory = self.call("history", ModelHistory, name, seconds, points)
        return history

    def call(self, method: str, reply: Any, *arguments: object) -> Any:
        stub: Any = self._channel.get().unary_unary(f"/{SERVICE}/{method}")
        try:
            return decode(stub(encode(arguments), _TIMEOUT_SECONDS, self._metadata.get()), reply)
        except grpc.RpcError as failure:
            if kind := _PASSED_ON.get(failure.code()):
                raise kind(failure.details()) from None
            raise MonitorDownError(f"the monitor at {self._target}: {failure.details()}") from None

    def _connect(self, *pems: bytes) -> grpc.Channel:
        if not pems:
            return grpc.insecure_channel(self._target, OPTIONS)
        return grpc.secure_channel(self._target, grpc.ssl_channel_credentials(*pems), OPTIONS)


def _metadata(token: bytes | None = None) -> tuple[tuple[str, str], ...]:
    try:
        return token_metadata(None if token is None else token.decode("utf-8-sig", "replace"))
    except ClientInputError as error:
        raise InputError(f"--monitor-token-file must hold only the token; {error}") from None
