"""What the protocol's calls mean for a forest."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from weald.engine.encoder import Rows
from weald.errors import InputError
from weald.forest import Forest
from weald.model import Feature, Schema
from weald.rollout import LIVE
from weald_server.core.call import Call
from weald_server.core.served import Served
from weald_server.handlers.prediction import score
from weald_server.inference.tensors import datatype_of

SERVER: dict[str, Any] = {
    "name": "weald",
    "version": version("weald"),
    "extensions": ["binary_tensor_data"],
}

# What Triton's forest backend and KServe call the same thing.
_ALIASES = {"output__0": "predict", "output-0": "predict"}


class Tensor(NamedTuple):
    name: str
    array: np.ndarray


def describe(call: Call, model: str, wanted: str) -> dict[str, Any]:
    forest = call.serve_version(model, wanted or LIVE).forest
    features = forest.schema.features
    if any(feature.is_text for feature in features):
        inputs = [(f.name, "BYTES" if f.is_text else "FP64", [-1]) for f in features]
    else:
        inputs = [("input__0", "FP64", [-1, len(features)])]
    names = _output_names(forest.schema)
    empty = _outputs(forest, forest.encode(np.empty((0, len(features)))), names)
    outputs = [(name, datatype_of(array), [-1, *array.shape[1:]]) for name, array in empty.items()]
    keys = "name", "datatype", "shape"
    return {
        "name": model,
        "versions": [str(number) for number in call.core.catalog.route(model).versions],
        "platform": "weald_forest",
        "inputs": [dict(zip(keys, tensor, strict=True)) for tensor in inputs],
        "outputs": [dict(zip(keys, tensor, strict=True)) for tensor in outputs],
    }


def infer(
    call: Call, served: Served, inputs: Sequence[Tensor], wanted: Sequence[str], readable: bool
) -> list[Tensor]:
    """`readable` says that the reply will be written out element by element."""
    schema = served.forest.schema
    known = _output_names(schema)
    wanted = list(dict.fromkeys(wanted)) or known
    names = [_ALIASES.get(name, name) for name in wanted]
    if not set(names) <= set(known):
        raise InputError(f"this model's outputs are {', '.join(known)}; ask for some of those")
    if not inputs:
        raise InputError("the request has no inputs; send a matrix, or a column for each feature")
    X, rows = _rows(schema, inputs)
    call.admit(served.forest, rows)
    call.limit_reply(rows, sum([len(target.classes) + 1 for target in schema.targets]), readable)

    def method(forest: Forest, rows: Rows, **_: None) -> dict[str, np.ndarray]:
        return _outputs(forest, rows, names)

    arrays = score(call, served, method, X, None)
    return [Tensor(asked, arrays[name]) for asked, name in zip(wanted, names, strict=True)]


def _output_names(schema: Schema) -> list[str]:
    if schema.task != "classification":
        return ["predict"]
    if len(schema.targets) == 1:
        return ["predict", "predict_proba"]
    return ["predict", *(f"predict_proba_{index}" for index in range(len(schema.targets)))]


def _outputs(forest: Forest, rows: Rows, names: Sequence[str]) -> dict[str, np.ndarray]:
    arrays = {"predict": forest.predict(rows)} if "predict" in names else {}
    if set(names) != {"predict"}:
        answer = forest.predict_proba(rows)
        each = answer if isinstance(answer, list) else [answer]
        arrays.update(zip(_output_names(forest.schema)[1:], each, strict=True))
    return arrays


def _rows(schema: Schema, inputs: Sequence[Tensor]) -> tuple[Any, int]:
    name, matrix = inputs[0]
    if len(inputs) == 1 and name not in schema.names:
        features = len(schema.features)
        if matrix.ndim == 1:
            matrix = matrix[:, None] if features == 1 else matrix[None]
        if matrix.dtype != object or matrix.shape[1] != features:
            return matrix, len(matrix)
        inputs = list(map(Tensor, schema.names, matrix.T))

    by_name = dict(zip(schema.names, schema.features, strict=True))
    columns = {name: _column(by_name.get(name), array) for name, array in inputs}
    if len(columns) < len(inputs):
        raise InputError("two inputs have the same name")
    return columns, max(map(len, columns.values()))


def _column(feature: Feature | None, array: np.ndarray) -> np.ndarray:
    column = array[:, 0] if array.shape[1:] == (1,) else array
    if column.dtype == object and feature and "" not in feature.categories:
        column = column.copy()
        column[column == ""] = None  # BYTES have no other way to be missing
    return column
