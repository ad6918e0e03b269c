"""The ten nearest of 60,000 reference rows, against scikit-learn's `apply` and a sparse product."""

from benchmarks import timing  # isort: skip

import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

import weald
from benchmarks.report import Cell, figure, ratio_table, table, write_section
from benchmarks.workloads import synthetic_rows, workload

K = 10
SIZES = 1, 32, 1000
MODELS = "Random forest, 100 deep trees", "XGBoost, 500 trees, depth 6"


def sparse_product(model: object, reference: np.ndarray) -> Callable:
    """The usual way, with all that can be prepared made ready: returns each row's top K counts."""
    known = model.apply(reference).astype(np.int64)
    trees, nodes = known.shape[1], 2 * int(known.max()) + 2
    first = nodes * np.arange(trees)

    def one_hot(leaves: np.ndarray) -> sparse.csr_array:
        columns = (leaves + first).ravel().astype(np.int32)
        starts = np.arange(0, leaves.size + 1, trees, dtype=np.int32)
        return sparse.csr_array(
            (np.ones(leaves.size, np.int16), columns, starts), (len(leaves), nodes * trees)
        )

    rows_by_leaf = one_hot(known).T.tocsr()

    def nearest(X: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        shared = one_hot(model.apply(X).astype(np.int64)) @ rows_by_leaf
        found = []
        for start, end in zip(shared.indptr[:-1], shared.indptr[1:], strict=True):
            counts = shared.data[start:end]
            best = np.argpartition(-counts, min(K, len(counts)) - 1)[:K]
            best = best[np.argsort(-counts[best])]
            found.append((shared.indices[start:end][best], counts[best] / trees))
        return found

    return nearest


def races() -> list[Cell]:
    cells = []
    for name in MODELS:
        case = workload(name)
        forest = weald.convert(case.model).with_reference(case.training, keep_rows=True)
        peer = sparse_product(case.model, case.training)
        theirs = [shares for _, shares in peer(case.unseen[:20])]
        np.testing.assert_array_equal(forest.neighbors(case.unseen[:20], K).similarity, theirs)
        contenders = {"Weald": forest.neighbors, "apply and SciPy": peer}
        for size in SIZES:
            seconds = timing.race(contenders, timing.batches(case.unseen, size))
            cells.append(Cell(name, size, seconds, target=5))
    return cells


def memory() -> str:
    X, y = synthetic_rows(12, 1_021_000)
    model = RandomForestClassifier(random_state=0).fit(X[-20_000:], y[-20_000:])
    plain, queries, rows = weald.convert(model), X[1_000_000:1_001_000], []
    plain.with_reference(X[:100], keep_rows=True).warm()
    for count in (10_000, 100_000, 1_000_000):
        tracemalloc.start()
        forest = plain.with_reference(X[:count], keep_rows=True)
        forest.warm()
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        start = time.process_time()
        forest.neighbors(queries, K)
        micros = 1e6 * (time.process_time() - start) / len(queries)
        rows.append([f"{count:,}", *map(figure, (held / 1e6, peak / 1e6, micros))])
    return table(["Reference rows", "MB held", "MB at the peak", "µs a row"], rows)


if __name__ == "__main__":
    write_section("neighbors", f"{ratio_table(races())}\n\n{memory()}")
