import lightgbm as lgb
import numpy as np
import onnxruntime
import pytest
import xgboost as xgb
from onnx import TensorProto, helper
from sklearn import ensemble as en
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import weald
from tests.conversion.agreement import assert_close, data, edge_rows
from weald.errors import ConversionError

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"n_estimators": 4, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}


def run(proto, rows):
    given = proto.graph.input[0].type.tensor_type
    for each in (*proto.graph.input, *proto.graph.output):  # some fix the batch at one row
        if each.type.tensor_type.shape.dim:
            each.type.tensor_type.shape.dim[0].dim_param = "rows"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    rows = rows.astype(helper.tensor_dtype_to_np_dtype(given.elem_type))
    return session.run(None, {proto.graph.input[0].name: rows})


def assert_runtime_agrees(proto, forest):
    rows = edge_rows(forest)
    *labels, scores = run(proto, rows)
    if not labels:
        assert_close(forest.predict(rows), scores, True)
        return
    scores = np.array([[*row.values()] if isinstance(row, dict) else row for row in scores])
    assert_close(forest.predict_proba(rows), scores, True)
    clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > 1e-5
    assert forest.predict(rows)[clear].tolist() == labels[0][clear].tolist()


def exported(model, X):
    if isinstance(model, lgb.LGBMModel | xgb.XGBModel):
        import onnxmltools
        from onnxmltools.convert.common.data_types import FloatTensorType

        name = "convert_lightgbm" if isinstance(model, lgb.LGBMModel) else "convert_xgboost"
        return getattr(onnxmltools, name)(model, initial_types=[("X", FloatTensorType([None, 4]))])
    return pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx(model, X[:1].astype("f4"))


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (en.RandomForestClassifier(4, random_state=0), "words"),
        (en.RandomForestClassifier(4, random_state=0), "binary"),
        (en.RandomForestRegressor(4, random_state=0), "values"),
        (en.GradientBoostingClassifier(n_estimators=4), "binary"),
        (make_pipeline(StandardScaler(), en.GradientBoostingClassifier(n_estimators=4)), "three"),
        (lgb.LGBMClassifier(**QUIET), "binary"),
        (lgb.LGBMClassifier(**QUIET), "words"),
        (lgb.LGBMRegressor(objective="poisson", **QUIET), "positive"),
        (lgb.LGBMRegressor(boosting_type="rf", subsample=0.5, subsample_freq=1, **QUIET), "value"),
        (xgb.XGBClassifier(n_estimators=4, n_jobs=1), "binary"),
        (xgb.XGBClassifier(n_estimators=4, n_jobs=1), "three"),
    ],
    ids=lambda each: str(each)[:16],
)
def test_exported_models(model, task, tmp_path):
    X, y = data(1, task)
    proto = exported(model.fit(X, y), X)
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    assert_runtime_agrees(proto, weald.convert(path))


def test_chains_of_equality_become_category_sets():
    X, y = data(2, "value", gaps=True)
    X[:, 0] = np.floor(np.abs(X[:, 0] + 3) * 2)
    proto = exported(lgb.LGBMRegressor(**QUIET).fit(X, y, categorical_feature=[0]), X)
    forest = weald.convert(proto)
    assert forest.schema.features[0].kind == "category"
    assert_runtime_agrees(proto, forest)


def stump(mode="LEQ", weights=(1.0, -2.0), level=0.1, tracks=0, double=False, binary=False, **more):
    prefix, dtype = (
        "class" if binary else "target",
        TensorProto.DOUBLE if double else TensorProto.FLOAT,
    )
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": weights}
    more |= {f"{prefix}_{key}": value for key, value in leaves.items()}
    more |= {"classlabels_int64s": [0, 1]} if binary else {"n_targets": 1}
    outputs = [("label", TensorProto.INT64)] * binary + [("score", TensorProto.FLOAT)]
    node = helper.make_node(
        "TreeEnsembleClassifier" if binary else "TreeEnsembleRegressor",
        ["X"],
        [name for name, _ in outputs],
        domain="ai.onnx.ml",
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0, 0, 0],
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"],
        nodes_values=[level, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        nodes_missing_value_tracks_true=[tracks, 0, 0],
        **more,
    )
    graph = helper.make_graph(
        [node],
        "stump",
        [helper.make_tensor_value_info("X", dtype, [None, 1])],
        [helper.make_tensor_value_info(*output, None) for output in outputs],
    )
    opsets = [helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
@pytest.mark.parametrize("tracks", [0, 1])
@pytest.mark.parametrize("double", [False, True])
def test_every_mode(mode, tracks, double):
    level = 2.0 if mode in ("EQ", "NEQ") else 0.1
    proto = stump(mode, level=level, tracks=tracks, double=double, base_values=[0.5])
    assert_runtime_agrees(proto, weald.convert(proto))


@pytest.mark.parametrize("weights", [(0.2, 0.9), (-0.2, 0.9)])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("base", [{}, {"base_values": [0.05]}])
def test_a_binary_classifier_depends_on_the_signs_of_its_weights(weights, transform, base):
    proto = stump(weights=weights, binary=True, post_transform=transform, **base)
    if min(weights) > 0 or transform == "LOGISTIC":
        assert_runtime_agrees(proto, weald.convert(proto))
    else:
        assert run(proto, np.array([[0.0]]))[1].min() < 0  # no probability
        with pytest.raises(ConversionError, match="signs of its leaf weights"):
            weald.convert(proto)


def test_logistic_on_one_target_is_refused_as_the_runtime_ignores_it():
    proto = stump(post_transform="LOGISTIC")
    assert run(proto, np.array([[1.0]]))[0].item() == -2
    with pytest.raises(ConversionError, match="post_transform LOGISTIC"):
        weald.convert(proto)


def test_other_nodes_are_refused():
    X, y = data(3)
    model = make_pipeline(PCA(), en.RandomForestClassifier(2)).fit(X, y)
    with pytest.raises(ConversionError, match="a MatMul node"):
        weald.convert(exported(model, X))
    with pytest.raises(ConversionError, match="combined by MAX"):
        weald.convert(stump(aggregate_function="MAX"))
