"""Importance."""

from weald_client.v1 import importance_pb2 as messages
from weald_server.core.core import Call
from weald_server.handlers.rpcs import rpc


@rpc("Importance", "analysis")
def importance(call: Call, request: messages.ImportanceRequest) -> messages.ImportanceResponse:
    served, kind = call.serve(request), request.kind or "gain"
    reply = messages.ImportanceResponse(model=served.name, version=served.version, kind=kind)
    for name, value in served.forest.importance(kind).items():
        reply.features.add(name=name, value=value)
    return reply
