"""Publishes a model as docs/model-format.md says, with no help from Weald."""

import hashlib
import math
import struct

import msgpack
import pytest

import weald


def array(dtype, values, *shape):
    code = {"int32": "i", "float64": "d", "bool": "?", "uint8": "B"}[dtype]
    data = struct.pack(f"<{len(values)}{code}", *values)
    return {"dtype": dtype, "shape": shape or [len(values)], "data": data}


def test_a_file_written_from_the_page_alone(tmp_path):
    ward = {"name": "ward", "kind": "category", "categories": ["day", "icu"]}
    schema = {
        "task": "classification",
        "features": [{"name": "age"}, ward],
        "targets": [{"classes": ["home", "stay"], "heads": [{"link": "sigmoid"}]}],
    }
    trees = {
        "tree_start": array("int32", [0, 1, 2]),
        "tree_output": array("int32", [0, 0]),
        "feature": array("int32", [0, 1]),
        "threshold": array("float64", [65, 0]),
        "missing_right": array("bool", [True, False]),
        "children": array("int32", [-1, -2, -3, -4], 2, 2),
        "category_sets": array("uint8", [0b110]),
        "leaf_value": array("float64", [-1, 1, 0, 2], 4, 1),
        "leaf_id": array("int32", [0, 1, 0, 1]),
        "base": array("float64", [-0.5]),
        "divisor": array("float64", [1]),
        "ensemble": "boosted",
    }
    body = msgpack.packb({"schema": schema, "trees": trees})
    (tmp_path / "risk/.claims").mkdir(parents=True)
    draft = tmp_path / "risk/.draft"
    draft.write_bytes(msgpack.packb(["weald", 1, hashlib.sha256(body).digest(), body]))
    (tmp_path / "risk/.claims/1").touch(exist_ok=False)
    draft.rename(tmp_path / "risk/1.weald")

    forest = weald.load(tmp_path, "risk")
    rows = {"age": [65, 66, None, 20], "ward": ["day", "icu", None, "new"]}
    expected = [1 / (1 + math.exp(-margin)) for margin in (-1.5, 2.5, 0.5, 0.5)]
    assert forest.predict_proba(rows)[:, 1] == pytest.approx(expected)
    assert forest.predict(rows).tolist() == ["home", "stay", "stay", "stay"]
    assert weald.publish(tmp_path, "risk", forest) == 2
