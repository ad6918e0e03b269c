"""ListModels and DescribeModel."""

import numpy as np

from weald.rollout import LIVE
from weald_client.arrays import write_array
from weald_client.v1 import models_pb2 as messages
from weald_server.core.call import Call
from weald_server.handlers.rpcs import rpc


@rpc("ListModels", "scoring")
def list_models(call: Call, _: messages.ListModelsRequest) -> messages.ListModelsResponse:
    reply = messages.ListModelsResponse()
    for name, route in sorted(call.core.catalog.routes.items()):
        reply.models.add(
            name=name,
            live=route.live.version if route.live else 0,
            pinned=route.rollout.pinned is not None,
            versions=route.versions,
            aliases=route.rollout.aliases,
            canary_share=route.rollout.canary_share,
            held=route.held,
            problems=route.problems,
        )
    return reply


@rpc("DescribeModel", "scoring")
def describe_model(
    call: Call, request: messages.DescribeModelRequest
) -> messages.DescribeModelResponse:
    served = call.serve_version(request.model, request.version or LIVE)
    model = served.forest.model
    reply = messages.DescribeModelResponse(
        model=served.name,
        version=served.version,
        task=model.schema.task,
        trees=model.trees.count,
        nodes=model.trees.splits + model.trees.leaves,
        depth=model.trees.topology.max_depth,
        library=model.origin.library,
        library_version=model.origin.library_version,
        estimator=model.origin.estimator,
        published=model.origin.published,
    )
    for feature in model.schema.features:
        described = reply.features.add(
            name=feature.name,
            kind=feature.kind,
            allow_missing=feature.allow_missing,
            allow_unseen=feature.allow_unseen,
        )
        if feature.categories:
            write_array(described.categories, np.array(feature.categories), readable=True)
    for target in model.schema.targets:
        classes = reply.targets.add().classes
        if target.classes:
            write_array(classes, np.array(target.classes), readable=True)
    return reply
