"""gRPC, on grpcio's threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from weald_client.v1 import service_pb2
from weald_server.adapters import grpc_inference, grpc_stream
from weald_server.adapters.address import Address
from weald_server.adapters.grpc_guard import guarded_server
from weald_server.adapters.grpc_status import abort, on, parsed, refusal
from weald_server.core.call import Call
from weald_server.core.core import Core
from weald_server.core.lanes import Lane
from weald_server.errors import REFUSALS
from weald_server.handlers import RPCS
from weald_server.handlers.rpcs import Rpc
from weald_server.settings import MIB

SERVICE = service_pb2.DESCRIPTOR.services_by_name["ForestService"]

_Status = health_pb2.HealthCheckResponse


class GrpcServer:
    def __init__(self, core: Core, shared: bool = False) -> None:
        # Health checks and reflection each have threads that nothing else can occupy.
        self._pools = [ThreadPoolExecutor(n) for n in (4, 2)]
        others, checks = self._pools
        most_bytes = core.settings.max_message_mib * MIB
        self._server, self.address = guarded_server(
            core.guard,
            Address.parse(core.settings.grpc),
            others,
            options=[
                ("grpc.so_reuseport", int(shared)),  # by default, any two servers would share it
                ("grpc.max_receive_message_length", most_bytes),
                # A call has a thread while its request arrives, so a dead caller must be noticed.
                ("grpc.keepalive_time_ms", 10_000),
                ("grpc.http2.ping_timeout_ms", 20_000),
                ("grpc.max_connection_age_ms", round(1000 * core.settings.connection_seconds)),
            ],
        )
        self._streams = grpc_stream.Streams(core)
        self._server.add_generic_rpc_handlers(
            [_Router(core, self._streams), grpc_inference.probes(core, checks)]
        )
        self._health = health.HealthServicer()
        self._health.Check = on(checks, partial(self._health.Check))
        self.set_serving(False)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(services, self._server)
        self._server.start()

    def set_serving(self, serving: bool) -> None:
        for service in ("", SERVICE.full_name):
            self._health.set(service, _Status.SERVING if serving else _Status.NOT_SERVING)

    def stop(self, grace: float) -> None:
        stopped = self._server.stop(grace)
        self._streams.end()
        stopped.wait()
        self._streams.close()
        for pool in self._pools:
            pool.shutdown(wait=False)


class _Router(grpc.GenericRpcHandler):
    """Runs on grpcio's one polling thread, before a call is queued or its request is read."""

    def __init__(self, core: Core, streams: grpc_stream.Streams) -> None:
        self._routes: dict[str, Callable[[], Any]] = {
            f"/{SERVICE.full_name}/{grpc_stream.RPC}": streams.handler
        }

        def add(service: str, name: str, request: Any, rpc: Rpc) -> None:
            lane = core.lanes[rpc.lane]
            behaviour = _answering(core, lane, name, request, rpc.handler)
            answer: Any = grpc.unary_unary_rpc_method_handler(on(lane, behaviour))
            refuse = refusal(partial(core.overloaded, lane, name))
            self._routes[f"/{service}/{name}"] = lambda: refuse if lane.full else answer

        for method in SERVICE.methods:
            if method.name != grpc_stream.RPC:
                request = GetMessageClass(method.input_type)
                add(SERVICE.full_name, method.name, request, RPCS[method.name])
        for name, (request, handler) in grpc_inference.METHODS.items():
            add(grpc_inference.SERVICE, name, request, Rpc(handler, "scoring"))

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        route = self._routes.get(handler_call_details.method)
        return route() if route else None


def _answering(
    core: Core, lane: Lane, name: str, request: Any, handler: Callable[[Call, Any], Message]
) -> Callable[..., bytes]:
    def handle(call: Call, content: bytes) -> bytes:
        return handler(call, parsed(request, content)).SerializeToString()

    def answer(content: bytes, context: grpc.ServicerContext) -> bytes:
        lane.received()
        try:
            return core.run(name, handle, content, context.time_remaining())
        except REFUSALS as error:
            abort(context, error)

    return answer
