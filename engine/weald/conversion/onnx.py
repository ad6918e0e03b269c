"""Reads an ONNX graph of one tree ensemble, with the nodes that exporters put around it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from weald.conversion.columns import Column, Scale
from weald.conversion.folding import Part, fold
from weald.conversion.onnx_trees import read_ensemble
from weald.conversion.reading import Reading, feature_names
from weald.errors import ConversionError
from weald.model import Model, Origin

_ENSEMBLES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor")
_FLOAT_TYPES = {1: np.float32, 11: np.float64}  # by TensorProto's numbers
_INT64, _STRING = 7, 8


def from_object(proto: Any) -> Reading:
    graph = proto.graph
    constants = {tensor.name: _plain(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = np.asarray(*_attributes(node).values())
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    ensembles = [node for node in nodes if node.op_type.startswith("TreeEnsemble")]
    if len(ensembles) != 1 or ensembles[0].op_type not in _ENSEMBLES:
        raise ConversionError(
            "the ONNX graph must have one TreeEnsembleClassifier or TreeEnsembleRegressor, "
            f"and has {[node.op_type for node in ensembles] or 'none'}; export it for "
            "ai.onnx.ml opset 3, or publish the model that it was made from"
        )
    ensemble = ensembles[0]

    producer = {name: node for node in nodes for name in node.output}
    before, name = [], ensemble.input[0]
    while name in producer:
        before.append(producer.pop(name))
        if before[-1].op_type not in ("Identity", "Cast", "Scaler"):
            raise _unsupported(before[-1])
        name = before[-1].input[0]
    tensor = {each.name: each.type.tensor_type for each in graph.input}[name]
    if len(tensor.shape.dim) != 2 or not tensor.shape.dim[1].dim_value:
        raise ConversionError("the ONNX input must be a matrix of a stated width; export it so")
    names, naming = feature_names(None, tensor.shape.dim[1].dim_value)
    columns, dtype = _columns(len(names), _dtype(tensor.elem_type), before[::-1])

    schema, trees = read_ensemble(_attributes(ensemble), names, dtype)
    origin = Origin("ONNX", "", ensemble.op_type, details={"producer": proto.producer_name})
    model = Model(schema, trees, origin)
    scores, labels = ensemble.output[-1], set(ensemble.output[:-1])
    for node in nodes:
        if node is ensemble or any(node is each for each in before):
            continue
        if node.input[0] in labels and _keeps_labels(node, schema.targets[0].classes):
            labels.add(node.output[0])
        elif node.input[0] == scores:
            model, scores = _after(node, model, constants), node.output[0]
        else:
            raise _unsupported(node)
    return fold(names, naming, [Part(Reading(model, True), columns)], model.schema.targets)


def _columns(count: int, dtype: Any, nodes: list[Any]) -> tuple[list[Column], Any]:
    """Also gives the type in which the trees get them."""
    columns = [Column(at) for at in range(count)]
    for node in nodes:
        given = _attributes(node)
        if node.op_type == "Cast":
            rounding = Scale(lambda numbers: None, dtype, finite=False)
            columns, dtype = [column.then(rounding) for column in columns], _dtype(given["to"])
        elif node.op_type == "Scaler":
            offset, scale = (
                np.broadcast_to(np.float32(given[key]), count) for key in ("offset", "scale")
            )
            if not (scale > 0).all():
                raise ConversionError("an ONNX Scaler's scale is not positive; export without it")
            columns = [
                column.then(Scale(partial(_scale, offset[at], scale[at]), dtype, finite=False))
                for at, column in enumerate(columns)
            ]
            dtype = np.float32
    return columns, dtype


def _scale(offset: np.float32, scale: np.float32, numbers: np.ndarray) -> None:
    numbers[:] = ((numbers - offset) * scale).astype(np.float32)


def _keeps_labels(node: Any, classes: tuple[Any, ...]) -> bool:
    own_type = _STRING if isinstance(classes[0], str) else _INT64
    return bool(
        node.op_type in ("Identity", "Reshape")
        or (node.op_type == "Cast" and _attributes(node)["to"] == own_type)
    )


def _after(node: Any, model: Model, constants: dict[str, np.ndarray]) -> Model:
    """The model with one more node applied to its scores."""
    kind, schema, trees = node.op_type, model.schema, model.trees
    operand = constants.get(node.input[-1], np.empty(0)).ravel()
    factor = float(operand[0]) if kind in ("Mul", "Div") and len(operand) == 1 else 0.0
    if (
        kind in ("Identity", "ZipMap", "Reshape")
        or (kind == "Cast" and _attributes(node)["to"] in _FLOAT_TYPES)
        or factor == 1
    ):
        return model
    if schema.task == "regression" and schema.targets[0].heads[0].link == "identity":
        if factor > 0:
            factor = factor if kind == "Mul" else 1 / factor
            trees = replace(trees, base=trees.base * factor, divisor=trees.divisor / factor)
            return replace(model, trees=trees)
        if kind in ("Exp", "Sigmoid"):
            link = kind.lower()
            targets = [replace(t, heads=(replace(t.heads[0], link=link),)) for t in schema.targets]
            return replace(model, schema=replace(schema, targets=tuple(targets)))
    raise _unsupported(node)


def _dtype(number: int) -> Any:
    if number not in _FLOAT_TYPES:
        raise ConversionError("the ONNX input must be float or double; export it so")
    return _FLOAT_TYPES[number]


def _unsupported(node: Any) -> ConversionError:
    return ConversionError(
        f"the ONNX graph has a {node.op_type} node that cannot be folded into the trees; "
        "export the trees alone, or publish the model that the graph was made from"
    )


def _attributes(node: Any) -> dict[str, Any]:
    from onnx.helper import get_attribute_value

    return {
        each.name.removesuffix("_as_tensor"): _plain(get_attribute_value(each))
        for each in node.attribute
    }


def _plain(value: Any) -> Any:
    from onnx import TensorProto, numpy_helper

    if not isinstance(value, TensorProto):
        return value
    if value.external_data:
        raise ConversionError("the ONNX model keeps data in other files; save it as one file")
    return numpy_helper.to_array(value)
