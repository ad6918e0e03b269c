"""Runs one peer in its own environment, and answers pickled requests from `SeparatePeer`."""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import Stopwatch, batches


def lleaves(path: Path) -> Callable:
    import lleaves

    model = lleaves.Model(str(path))
    model.compile(cache=str(path.with_suffix(".elf")), use_fp64=True)
    return lambda rows: model.predict(rows, n_jobs=1)


def tl2cgen(path: Path) -> Callable:
    import tl2cgen
    import treelite

    library = path.with_suffix(".so")
    if not library.exists():
        model = treelite.Model.deserialize(path)
        tl2cgen.export_lib(
            model, "gcc", library, params={"parallel_comp": 32, "quantize": 1}, nthread=1
        )
    predictor = tl2cgen.Predictor(library, nthread=1)
    dtype = predictor.threshold_type
    return lambda rows: predictor.predict(
        tl2cgen.DMatrix(rows.astype(dtype, copy=False), dtype=dtype)
    )


def nvforest(path: Path) -> Callable:
    import nvforest

    model = nvforest.load_model(path, model_type="treelite_checkpoint", device="cpu")
    return model.predict_proba


def main(name: str, path: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # peers print
    predict = {peer.__name__: peer for peer in (lleaves, tl2cgen, nvforest)}[name](Path(path))
    while sys.stdin.buffer.peek():
        request, *arguments = pickle.load(sys.stdin.buffer)
        if request == "prepare":
            stopwatch = Stopwatch(predict, batches(*arguments))
        pickle.dump(predict(*arguments) if request == "predict" else stopwatch(), replies)
        replies.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
