"""Compiles the kernels that a server needs, by making each kind of call on each kind of forest."""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import weald
from weald_client import Client
from weald_server.server import Server
from weald_server.settings import Settings

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(3000, 3)), rng.integers(5, size=3000)])
labels = rng.integers(2, size=len(X))
MODELS = {
    "deep": RandomForestClassifier(20, random_state=0),
    "shallow": HistGradientBoostingClassifier(max_iter=20, categorical_features=[3]),
}

with tempfile.TemporaryDirectory() as folder:
    registry = Path(folder, "registry")
    for name, model in MODELS.items():
        weald.publish(
            registry, name, model.fit(X, labels), reference=X, labels=labels, keep_rows=True
        )
    settings = Settings("127.0.0.1:0", "127.0.0.1:0", state=f"{folder}/state")
    with (
        Server(registry, settings) as server,
        Client(str(server.grpc.address), timeout=None) as client,
    ):
        for name in MODELS:
            for rows in (X[:1], X[:300]):
                truth, now = labels[: len(rows)], time.time()
                client.predict(name, rows, spread=name == "deep")
                client.predict_proba(name, rows)
                client.explain(name, rows)
                client.explain(name, rows, background="stored")
                client.feedback(name, rows, truth, version=1, predicted_at=now, id=str(now))
            client.explain(name, X[:40], interactions=True)
            client.predict_proba(name, X[:2], sigma=0.1)
            client.verify(name, X[:2], radius=0.01)
        server.flush()
