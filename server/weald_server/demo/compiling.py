"""A first run spends most of its time compiling kernels. This says so, and shares the work."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numba.core import event
from sklearn.tree import DecisionTreeClassifier

import weald
from weald.engine.threads import thread_count
from weald.kernels.notice import COMPILING, OnFirstCompile
from weald.kernels.shap_block import LANES


@contextmanager
def compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Does nothing unless a kernel is missing from numba's cache."""
    with ExitStack() as stack:

        def begin() -> None:
            announce()
            if thread_count() == 1:
                return
            # Any kernel that it fails to compile is compiled here, when it is needed.
            command = [sys.executable, "-P", "-m", __name__]
            helper = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(helper.terminate)

        with event.install_listener(COMPILING, OnFirstCompile(begin)):
            yield


def fill_cache() -> None:
    """Training needs the sweep first, which is slow to compile. These are what comes after it."""
    rows = np.arange(2.0 * LANES)[:, None]
    forest = weald.convert(DecisionTreeClassifier().fit(rows, rows[:, 0] > LANES))
    forest.shap(rows)
    forest.predict(rows[:1])
    forest.shap(rows[:1])
    forest.similarity(rows[:1])


if __name__ == "__main__":
    fill_cache()
