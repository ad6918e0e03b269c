"""Similarity, Neighbors and OutlierScore."""

import numpy as np

from weald_client.arrays import write_array
from weald_client.rows import is_readable
from weald_client.v1 import similarity_pb2 as messages
from weald_server.core.call import Call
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


@rpc("Neighbors", "analysis")
def neighbors(call: Call, request: messages.NeighborsRequest) -> messages.NeighborsResponse:
    served, readable, k = call.serve(request), is_readable(request.rows), request.k or 10
    rows = call.encode(served.forest, request.rows)
    call.limit_reply(len(rows), k * (2 + len(served.forest.schema.targets)), readable)
    found = served.forest.neighbors(rows, k)

    reply = messages.NeighborsResponse(model=served.name, version=served.version)
    write_array(reply.ids, found.ids, readable)
    write_array(reply.similarity, found.similarity, readable)
    if found.labels is not None:
        for labels in np.moveaxis(np.atleast_3d(found.labels), 2, 0):
            # Targets may differ in type, so each is typed anew.
            write_array(
                reply.labels.add(), np.array(labels.tolist()).reshape(labels.shape), readable
            )
    return reply


@rpc("OutlierScore", "scoring")
def outlier_score(
    call: Call, request: messages.OutlierScoreRequest
) -> messages.OutlierScoreResponse:
    served, readable = call.serve(request), is_readable(request.rows)
    forest = served.forest
    rows = call.encode(forest, request.rows)
    call.limit_reply(len(rows), 2, readable)
    scores = forest.outlier_score(rows)

    reply = messages.OutlierScoreResponse(model=served.name, version=served.version)
    write_array(reply.scores, scores, readable)
    if forest.model.reference and forest.model.reference.density:
        write_array(reply.percentiles, forest.outlier_percentile(scores), readable)
    return reply
