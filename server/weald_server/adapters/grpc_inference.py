"""The Open Inference Protocol over gRPC."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from weald.errors import InputError, InvalidModelError, NotFoundError
from weald.rollout import LIVE
from weald_server.adapters.grpc_status import on
from weald_server.core.call import Call
from weald_server.core.core import Core
from weald_server.inference import answers, tensors
from weald_server.inference import inference_pb2 as messages
from weald_server.inference.answers import Tensor

SERVICE = "inference.GRPCInferenceService"

_FIELDS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    "INT64": "int64_contents",
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    "UINT64": "uint64_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}
_OTHER_FIELD = "fp32_contents"


def probes(core: Core, pool: ThreadPoolExecutor) -> grpc.GenericRpcHandler:
    def probe(verdict: Callable[[], bool]) -> Any:
        return grpc.unary_unary_rpc_method_handler(
            on(pool, lambda *_: messages.Verdict(yes=verdict()).SerializeToString())
        )

    handlers = {"ServerLive": probe(lambda: True), "ServerReady": probe(lambda: core.ready)}
    return grpc.method_handlers_generic_handler(SERVICE, handlers)


def _server_metadata(*_: object) -> messages.ServerMetadata:
    return messages.ServerMetadata(**answers.SERVER)


def _model_ready(call: Call, request: messages.ModelRequest) -> messages.Verdict:
    try:
        call.serve_version(request.name, request.version or LIVE)
    except (NotFoundError, InvalidModelError):
        return messages.Verdict(yes=False)
    return messages.Verdict(yes=True)


def _model_metadata(call: Call, request: messages.ModelRequest) -> messages.ModelMetadata:
    return messages.ModelMetadata(**answers.describe(call, request.name, request.version))


def _model_infer(call: Call, request: messages.InferRequest) -> messages.InferResponse:
    served = call.serve_version(request.model_name, request.model_version)
    raw = request.raw_input_contents
    if raw and len(raw) != len(request.inputs):
        raise InputError(f"there are {len(raw)} raw contents for {len(request.inputs)} inputs")
    inputs = []
    for index, tensor in enumerate(request.inputs):
        about = tensor.name, tensor.datatype, tensor.shape[:]
        if raw:
            array = tensors.from_raw(*about, raw[index])
        else:
            elements = getattr(tensor.contents, _FIELDS.get(tensor.datatype, _OTHER_FIELD))
            array = tensors.from_elements(*about, elements[:])
        inputs.append(Tensor(tensor.name, array))

    reply = messages.InferResponse(
        model_name=served.name, model_version=str(served.version), id=request.id
    )
    wanted = [output.name for output in request.outputs]
    for name, array in answers.infer(call, served, inputs, wanted, readable=not raw):
        datatype = tensors.datatype_of(array)
        output = reply.outputs.add(name=name, datatype=datatype, shape=array.shape)
        if raw:
            reply.raw_output_contents.append(tensors.to_raw(array))
        else:
            elements = tensors.to_texts(array) if datatype == "BYTES" else array.ravel().tolist()
            getattr(output.contents, _FIELDS.get(datatype, _OTHER_FIELD)).extend(elements)
    return reply


METHODS: dict[str, tuple[Any, Callable[[Call, Any], Any]]] = {
    "ServerMetadata": (messages.ServerRequest, _server_metadata),
    "ModelReady": (messages.ModelRequest, _model_ready),
    "ModelMetadata": (messages.ModelRequest, _model_metadata),
    "ModelInfer": (messages.InferRequest, _model_infer),
}
