"""weald demo"""

import json
import tempfile
from typing import TYPE_CHECKING, Annotated, Any

import typer

from weald_server.command.output import say, show_table
from weald_server.settings import Settings

if TYPE_CHECKING:
    from weald_client import Client

_NAME = "iris"


def demo(
    once: Annotated[bool, typer.Option("--once", help="Exit after the calls.")] = False,
    grpc: Annotated[str | None, typer.Option(help="Where gRPC listens.")] = None,
    http: Annotated[str | None, typer.Option(help="Where HTTP listens.")] = None,
) -> None:
    """Train a forest, publish it, serve it and call it."""
    from weald_client import Client
    from weald_server.server import Server, stop_signal

    # A run that exits at once has no use for the usual ports, which may be taken.
    usual = Settings("127.0.0.1:0", "127.0.0.1:0") if once else Settings()
    settings = Settings(grpc or usual.grpc, http or usual.http)
    with tempfile.TemporaryDirectory(prefix="weald-demo-") as registry:
        say("Training a random forest on Fisher's irises. A first run also compiles the kernels.")
        rows = _publish(registry)
        with Server(registry, settings) as server:
            say(f"Serving gRPC on {server.grpc.address}, and http://{server.http.address}/metrics")
            with Client(str(server.grpc.address)) as client:
                _call(client, rows)
            if once:
                return
            request = json.dumps(
                {"model": _NAME, "rows": {"matrix": {"values": rows[:1].tolist()}}}
            )
            say()
            say("Still serving; Ctrl-C stops. Try:")
            say(
                f"  grpcurl -plaintext -d '{request}' {server.grpc.address} "
                "weald.v1.ForestService/PredictProba"
            )
            with stop_signal() as stop:
                stop.wait()


def _publish(registry: str) -> Any:
    """Returns a few rows that the forest was not trained on."""
    from dataclasses import replace

    import numpy as np
    from sklearn.datasets import load_iris
    from sklearn.ensemble import RandomForestClassifier

    import weald

    iris, held_out = load_iris(), [0, 1, 70, 120]
    X, y = np.delete(iris.data, held_out, 0), np.delete(iris.target_names[iris.target], held_out)
    model = weald.convert(RandomForestClassifier(random_state=0).fit(X, y)).model
    # scikit-learn takes names only from a data frame, and Weald needs no data frame library.
    named = zip(model.schema.features, iris.feature_names, strict=True)
    features = tuple(replace(feature, name=name) for feature, name in named)
    model = replace(model, schema=replace(model.schema, features=features, naming="given"))
    version = weald.publish(registry, _NAME, weald.Forest(model))
    say(f"Published {_NAME} version {version} to {registry}")
    return iris.data[held_out]


def _call(client: "Client", rows: Any) -> None:
    names = [f"flower {number}" for number in range(1, len(rows) + 1)]

    def show(title: str, values: Any, columns: Any) -> None:
        say()
        cells = (
            [name, *(f"{v:.2f}" for v in row)] for name, row in zip(names, values, strict=True)
        )
        show_table(cells, [title, *columns])

    say()
    labels = client.predict(_NAME, rows).values
    show_table(zip(names, rows.tolist(), labels, strict=True), ["Predict", "in cm", "species"])
    probabilities = client.predict_proba(_NAME, rows)
    show("PredictProba", probabilities.values, probabilities.classes)
    say()
    importance = client.importance(_NAME)
    shares = ((name, f"{value:.2f}") for name, value in importance.values.items())
    show_table(shares, ["Importance", importance.kind])
    show("Similarity", client.similarity(_NAME, rows).values, names)
