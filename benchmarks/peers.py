"""The other ways to score a forest, each through its quickest Python call, on one thread."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import RandomForestClassifier

from benchmarks.timing import Stopwatch, batches
from benchmarks.workloads import CACHE, Workload

# Past these sizes, converting a forest or compiling it to machine code is impractical.
MOST_CONVERTED_NODES = 5_000_000
MOST_COMPILED_NODES = 200_000


class Peer:
    def __init__(self, predict: Callable) -> None:
        self.predict = predict

    def stopwatch(self, rows: np.ndarray, size: int) -> Callable[[], float]:
        return Stopwatch(self.predict, batches(rows, size))


class SeparatePeer:
    """A peer that needs an environment of its own. It times itself there, on our core."""

    def __init__(self, name: str, model: Path) -> None:
        python = os.environ.get("WEALD_PEER_PYTHON", ".venv-peers/bin/python")
        command = [python, "-m", "benchmarks.peer_process", name, str(model)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _ask(self, *request: object):
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self._ask("predict", rows)

    def stopwatch(self, rows: np.ndarray, size: int) -> Callable[[], float]:
        self._ask("prepare", rows, size)
        return lambda: self._ask("time")

    def __del__(self) -> None:
        self._process.kill()
        self._process.wait()


def library(model) -> tuple[str, Peer]:
    if isinstance(model, xgboost.XGBModel):
        return "XGBoost", Peer(model.get_booster().inplace_predict)
    if isinstance(model, lightgbm.LGBMModel):
        return "LightGBM", Peer(lambda rows: model.booster_.predict(rows, num_threads=1))
    return "scikit-learn", Peer(model.predict_proba)


def onnx_runtime(work: Workload) -> Peer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    path = _saved(work, "onnx", lambda path: path.write_bytes(_to_onnx(work).SerializeToString()))
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return Peer(lambda rows: session.run(["probabilities"], {"X": rows})[0])


def _to_onnx(work: Workload):
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("X", FloatTensorType([None, work.training.shape[1]]))]
    if isinstance(work.model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(work.model, initial_types=inputs)
    if isinstance(work.model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(work.model, initial_types=inputs, zipmap=False)
    return skl2onnx.to_onnx(work.model, work.training[:1], options={"zipmap": False})


def onedal(work: Workload) -> Peer:
    model = onedal_model(work)
    # It reads a random forest of two classes as a regression on the probability.
    return Peer(model.predict_proba if model.is_classifier_ else model.predict)


def onedal_model(work: Workload):
    import daal4py
    import treelite

    if isinstance(work.model, xgboost.XGBModel | lightgbm.LGBMModel):
        return daal4py.mb.convert_model(work.model)
    return daal4py.mb.convert_model(treelite.Model.deserialize(_treelite_file(work)))


def _treelite_file(work: Workload) -> Path:
    import treelite

    if isinstance(work.model, xgboost.XGBModel):
        convert, source = treelite.frontend.from_xgboost, work.model.get_booster()
    elif isinstance(work.model, lightgbm.LGBMModel):
        convert, source = treelite.frontend.from_lightgbm, work.model.booster_
    else:
        convert, source = treelite.sklearn.import_model, _as_forest(work.model)
    return _saved(work, "treelite", lambda path: convert(source).serialize(path))


def _as_forest(model):
    """Treelite reads forests, but not a lone tree."""
    if hasattr(model, "estimators_"):
        return model
    forest = RandomForestClassifier(n_estimators=1)
    vars(forest).update({name: value for name, value in vars(model).items() if name.endswith("_")})
    forest.estimators_ = [model]
    return forest


def lleaves(work: Workload) -> SeparatePeer:
    return SeparatePeer("lleaves", _saved(work, "txt", work.model.booster_.save_model))


def tl2cgen(work: Workload) -> SeparatePeer:
    return SeparatePeer("tl2cgen", _treelite_file(work))


def nvforest(work: Workload) -> SeparatePeer:
    return SeparatePeer("nvforest", _treelite_file(work))


def _saved(work: Workload, suffix: str, save: Callable[[Path], object]) -> Path:
    path = CACHE / f"{''.join(filter(str.isalnum, work.name))}.{suffix}"
    if not path.exists():
        save(path)
    return path


def peers_for(work: Workload, nodes: int) -> tuple[dict[str, Peer | SeparatePeer], list[str]]:
    """The peers that can run this model, and remarks on those that cannot or are wrong."""
    name, own = library(work.model)
    peers, remarks = {name: own}, []
    builders = {"nvForest": nvforest}
    if nodes <= MOST_CONVERTED_NODES:
        builders |= {"ONNX Runtime": onnx_runtime, "oneDAL": onedal}
    if nodes <= MOST_COMPILED_NODES:
        builders |= {"TL2cgen": tl2cgen} | ({"lleaves": lleaves} if name == "LightGBM" else {})
    sample = work.unseen[:2000]
    for name, build in builders.items():
        try:
            peer = build(work)
            wrong = share_wrong(peer.predict(sample), own.predict(sample))
        except Exception as error:
            print(f"{name} cannot run {work.name}: {error!r:.200}", file=sys.stderr)
            remarks.append(f"{name} does not run it")
            continue
        peers[name] = peer
        if wrong >= 0.01:
            remarks.append(f"{name} races, but is wrong on {wrong:.0%} of rows")
    return peers, remarks


def share_wrong(answer: np.ndarray, expected: np.ndarray) -> float:
    last_class = [np.reshape(each, (len(expected), -1))[:, -1] for each in (answer, expected)]
    return float(np.mean(~np.isclose(*last_class, atol=1e-4)))
