"""The scope that each RPC and route needs. Whatever is not listed here needs "admin"."""

import re
from typing import Literal

Scope = Literal["view", "predict", "neighbors", "feedback", "report", "admin"]
Need = Scope | Literal["open"]

_INFERENCE = "inference.GRPCInferenceService"

# By service, or by service and method.
_RPCS: dict[Need, list[str]] = {
    "open": ["grpc.health.v1.Health", f"{_INFERENCE}/ServerLive", f"{_INFERENCE}/ServerReady"],
    "view": [
        "grpc.reflection.v1.ServerReflection",  # clients try it first, and must find it absent
        "grpc.reflection.v1alpha.ServerReflection",
        "weald.v1.ForestService/ListModels",
        "weald.v1.ForestService/DescribeModel",
        "weald.v1.ForestService/Drift",
        f"{_INFERENCE}/ServerMetadata",
        f"{_INFERENCE}/ModelMetadata",
        f"{_INFERENCE}/ModelReady",
    ],
    "predict": [
        "weald.v1.ForestService/Predict",
        "weald.v1.ForestService/PredictProba",
        "weald.v1.ForestService/PredictStream",
        "weald.v1.ForestService/Importance",
        "weald.v1.ForestService/Explain",
        "weald.v1.ForestService/DecisionPath",
        "weald.v1.ForestService/Leaves",
        "weald.v1.ForestService/Similarity",
        "weald.v1.ForestService/OutlierScore",
        "weald.v1.ForestService/Verify",
        f"{_INFERENCE}/ModelInfer",
    ],
    "neighbors": ["weald.v1.ForestService/Neighbors"],
    "feedback": ["weald.v1.ForestService/Feedback"],
    "report": ["weald.v1.MonitorService"],
}

# Patterns of the whole of "METHOD /path". HEAD counts as GET.
_MODEL = "/v2/models/[^/]+(/versions/[^/]+)?"
_ROUTES: dict[Need, list[str]] = {
    "open": ["GET /(healthz|readyz)", "GET /v2/health/(live|ready)"],
    "view": ["GET /", "GET /metrics", "GET /v2/?", f"GET {_MODEL}(/ready)?"],
    "predict": [f"POST {_MODEL}/infer"],
}

_BY_RPC = {name: need for need, names in _RPCS.items() for name in names}
_BY_ROUTE = {re.compile("|".join(patterns)): need for need, patterns in _ROUTES.items()}


def rpc_need(path: str) -> Need:
    """`path` is "/package.Service/Method"."""
    name = path.removeprefix("/")
    return _BY_RPC.get(name) or _BY_RPC.get(name.partition("/")[0], "admin")


def route_need(method: str, path: str) -> Need:
    line = f"{'GET' if method == 'HEAD' else method} {path}"
    return next((need for pattern, need in _BY_ROUTE.items() if pattern.fullmatch(line)), "admin")
