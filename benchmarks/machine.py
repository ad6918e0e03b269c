"""Records what the benchmarks ran on."""

import os
import platform
from importlib.metadata import version

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

from benchmarks import report

PACKAGES = (
    "numba",
    "scikit-learn",
    "xgboost-cpu",
    "lightgbm",
    "onnxruntime",
    "daal",
    "shap",
    "grpcio",
)

if __name__ == "__main__":
    features = get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "no AVX2")
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    report.write_section(
        "machine",
        f"{os.cpu_count()} cores of {platform.machine()} ({get_host_cpu_name()}, {vectors}); "
        f"Python {platform.python_version()}, {packages}.",
    )
