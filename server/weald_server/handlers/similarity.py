"""Similarity."""

from weald_client.arrays import write_array
from weald_client.rows import is_readable
from weald_client.v1 import similarity_pb2 as messages
from weald_server.core.core import Call
from weald_server.handlers.rpcs import rpc


@rpc("Similarity", "analysis")
def similarity(call: Call, request: messages.SimilarityRequest) -> messages.SimilarityResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    forest = served.forest
    rows = call.encode(forest, request.rows)
    others = call.encode(forest, request.others) if request.HasField("others") else None
    call.limit_reply(len(rows), len(rows if others is None else others), readable)
    call.limit_memory(call.rows, 4 * forest.model.trees.count)

    reply = messages.SimilarityResponse(model=served.name, version=served.version)
    write_array(reply.similarity, forest.similarity(rows, others), readable)
    return reply
