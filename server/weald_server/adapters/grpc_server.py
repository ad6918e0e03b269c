"""gRPC, on grpcio's threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from weald.errors import InputError
from weald_client.v1 import service_pb2
from weald_server.adapters.address import Address
from weald_server.adapters.grpc_guard import guarded_server
from weald_server.adapters.grpc_status import abort, on, refusal
from weald_server.core.core import Call, Core
from weald_server.core.lanes import Lane
from weald_server.errors import REFUSALS
from weald_server.handlers import RPCS
from weald_server.settings import MIB

SERVICE = service_pb2.DESCRIPTOR.services_by_name["ForestService"]

_Status = health_pb2.HealthCheckResponse


class GrpcServer:
    def __init__(self, core: Core) -> None:
        # Health checks, reflection and refusals each have threads that nothing else can occupy.
        self._pools = [ThreadPoolExecutor(n) for n in (4, 2, 1)]
        others, checks, refusals = self._pools
        most_bytes = core.settings.max_message_mib * MIB
        self._server, self.address = guarded_server(
            core.guard,
            Address.parse(core.settings.grpc),
            others,
            options=[
                ("grpc.so_reuseport", 0),  # or a second server would share the port unnoticed
                ("grpc.max_receive_message_length", most_bytes),
                ("grpc.max_connection_age_ms", round(1000 * core.settings.connection_seconds)),
            ],
        )
        self._server.add_generic_rpc_handlers([_Router(core, refusals)])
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
        self._server.stop(grace).wait()
        for pool in self._pools:
            pool.shutdown(wait=False)


class _Router(grpc.GenericRpcHandler):
    """Runs on grpcio's one polling thread, before a call is queued or its request is read."""

    def __init__(self, core: Core, refusals: ThreadPoolExecutor) -> None:
        self._routes: dict[str, tuple[Lane, Any, Any]] = {}
        for method in SERVICE.methods:
            lane = core.lanes[RPCS[method.name].lane]
            self._routes[f"/{SERVICE.full_name}/{method.name}"] = (
                lane,
                grpc.unary_unary_rpc_method_handler(on(lane, _answering(core, method))),
                refusal(refusals, partial(core.overloaded, method.name, lane)),
            )

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        route = self._routes.get(handler_call_details.method)
        if route is None:
            return None
        lane, answer, refuse = route
        return refuse if lane.full else answer


def _answering(core: Core, method: MethodDescriptor) -> Callable[..., bytes]:
    name, handler = method.name, RPCS[method.name].handler
    parse = GetMessageClass(method.input_type).FromString

    # grpcio's own parsing would answer a malformed request with INTERNAL.
    def handle(call: Call, content: bytes) -> bytes:
        try:
            request = parse(content)
        except DecodeError:
            raise InputError(f"the request is not a {method.input_type.full_name}") from None
        return handler(call, request).SerializeToString()

    def answer(content: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return core.run(name, handle, content, context.time_remaining())
        except REFUSALS as error:
            abort(context, error)

    return answer
