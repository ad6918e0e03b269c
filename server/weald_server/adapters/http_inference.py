"""The Open Inference Protocol over HTTP, with its extension for binary tensors."""

import asyncio
import json
import math
import zlib
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from weald.errors import InputError, LimitError
from weald.rollout import LIVE
from weald_server.adapters.http_guard import error_response
from weald_server.core.call import Call
from weald_server.core.core import Core
from weald_server.errors import REFUSALS
from weald_server.inference import answers, tensors
from weald_server.inference.answers import Tensor
from weald_server.settings import MIB

_JSON_LENGTH = "inference-header-content-length"

Handler = Callable[[Call, tuple[Request, bytearray]], Response]


class _Parameters(msgspec.Struct, frozen=True):
    binary_data_size: int | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class _Input(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] = []
    parameters: _Parameters | None = None


class _Output(msgspec.Struct):
    name: str
    parameters: _Parameters | None = None


class _Inference(msgspec.Struct):
    inputs: list[_Input]
    outputs: list[_Output] | None = None
    id: str | None = None
    parameters: _Parameters | None = None


_NONE = _Parameters()


def routes(core: Core) -> list[Route]:
    async def live(_: Request) -> Response:
        return JSONResponse({"live": True})

    async def ready(_: Request) -> Response:
        return JSONResponse({"ready": core.ready}, 200 if core.ready else 503)

    async def server(_: Request) -> Response:
        return JSONResponse(answers.SERVER)

    found = [Route("/v2/health/live", live), Route("/v2/health/ready", ready), Route("/v2", server)]
    for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        found += [
            Route(f"{model}/infer", _endpoint(core, "ModelInfer", _infer), methods=["POST"]),
            Route(f"{model}/ready", _endpoint(core, "ModelReady", _model_ready)),
            Route(model, _endpoint(core, "ModelMetadata", _model_metadata)),
        ]
    return found


def _endpoint(core: Core, rpc: str, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    lane, most_mib = core.lanes["scoring"], core.settings.max_message_mib

    async def endpoint(request: Request) -> Response:
        try:
            # Before the body is read, and again since that can take a while.
            body = None if lane.full else await _body(request, most_mib)
            if body is None or lane.full:
                raise core.overloaded(lane, rpc)
            reply: Future[Response] = lane.submit(core.run, rpc, handler, (request, body), math.inf)
            return await asyncio.wrap_future(reply)
        except REFUSALS as error:
            return error_response(error)
        except ClientDisconnect:
            return Response(status_code=400)

    return endpoint


async def _body(request: Request, most_mib: int) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_size(body, most_mib)
    return body


def _check_size(body: bytes | bytearray, most_mib: int) -> None:
    if len(body) > most_mib * MIB:
        raise LimitError(f"the request is over {most_mib} MiB; send fewer rows at a time")


def _addressee(request: Request) -> tuple[str, str]:
    return request.path_params["model"], request.path_params.get("version", "")


def _model_ready(call: Call, asked: tuple[Request, bytearray]) -> Response:
    model, version = _addressee(asked[0])
    call.serve_version(model, version or LIVE)
    return JSONResponse({"name": model, "ready": True})


def _model_metadata(call: Call, asked: tuple[Request, bytearray]) -> Response:
    return JSONResponse(answers.describe(call, *_addressee(asked[0])))


def _infer(call: Call, asked: tuple[Request, bytearray]) -> Response:
    served, headers = call.serve_version(*_addressee(asked[0])), asked[0].headers
    request, binary = _parsed(
        headers, _inflated(headers, asked[1], call.core.settings.max_message_mib)
    )
    inputs = []
    for tensor in request.inputs:
        about = tensor.name, tensor.datatype, tensor.shape
        if (size := (tensor.parameters or _NONE).binary_data_size) is None:
            array = tensors.from_elements(*about, tensor.data)
        else:
            array, binary = tensors.from_raw(*about, binary[:size]), binary[size:]
        inputs.append(Tensor(tensor.name, array))

    is_binary = (request.parameters or _NONE).binary_data_output
    wanted = {out.name: (out.parameters or _NONE).binary_data for out in request.outputs or ()}
    readable = not (all(wanted.values()) if wanted else is_binary)
    outputs, raws = [], []
    for name, array in answers.infer(call, served, inputs, list(wanted), readable):
        output = {"name": name, "datatype": tensors.datatype_of(array), "shape": array.shape}
        if is_binary if wanted.get(name) is None else wanted[name]:
            raws.append(tensors.to_raw(array))
            outputs.append(output | {"parameters": {"binary_data_size": len(raws[-1])}})
        else:
            outputs.append(output | {"data": array.ravel().tolist()})
    reply = {"model_name": served.name, "model_version": str(served.version), "outputs": outputs}
    # msgspec writes NaN and the infinities as null, so this is always JSON.
    text = msgspec.json.encode(reply if request.id is None else reply | {"id": request.id})
    if not raws:
        return Response(text, media_type="application/json")
    content, length = b"".join([text, *raws]), {_JSON_LENGTH: str(len(text))}
    return Response(content, headers=length, media_type="application/octet-stream")


def _inflated(headers: Headers, body: bytearray, most_mib: int) -> bytes | bytearray:
    if headers.get("content-encoding", "identity") == "identity":
        return body
    try:
        inflated = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, most_mib * MIB + 1)
    except zlib.error:
        raise InputError("a body with a Content-Encoding must be in gzip or deflate") from None
    _check_size(inflated, most_mib)
    return inflated


def _parsed(headers: Headers, body: bytes | bytearray) -> tuple[_Inference, memoryview]:
    """The request's JSON, and the binary tensors that follow it."""
    try:
        length = int(headers.get(_JSON_LENGTH, len(body)))
        text = body[:length].removeprefix(b"\xef\xbb\xbf")
        # Python and tritonclient write these, though JSON has no such numbers.
        if b"NaN" in text or b"Infinity" in text:
            request = msgspec.convert(json.loads(text), _Inference)
        else:
            request = msgspec.json.decode(text, type=_Inference)
    except msgspec.ValidationError as error:  # it names types and places, and no values
        raise InputError(f"the body is not an inference request: {error}") from None
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise InputError(
            'the body must be JSON such as {"inputs": [{"name": "input__0", "datatype": "FP64", '
            f'"shape": [1, 2], "data": [0.5, null]}}]}}, or {_JSON_LENGTH} must say where that ends'
        ) from None
    return request, memoryview(body)[length:]
