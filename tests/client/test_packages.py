"""The clients as their users get them. `make clients` builds what these tests run."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import weald
from tests.outside import lacking, program
from tests.serving import certificates, serving

ROOT = Path(__file__).parents[2]
TOKEN = "0123456789abcdef"
X = np.random.default_rng(0).normal(size=(20, 2))
X[3, 1] = np.nan
ROWS = np.where(np.isnan(X), None, X).tolist()
MODEL = RandomForestClassifier(3, random_state=0).fit(X, np.where(X[:, 0] > 0, "high", "low"))

ALONE = """
import asyncio, importlib.metadata, json, sys
from weald_client import AsyncClient, Client, Tls

asked = json.loads(sys.argv[1])
options = dict(address=asked["address"], token=asked["token"], tls=Tls(asked["ca"]))

async def gathered():
    async with AsyncClient(**options) as client:
        replies = await asyncio.gather(*(client.predict("m", [row]) for row in asked["records"]))
        return [reply.values.item() for reply in replies]

with Client(**options) as client:
    print(json.dumps({
        "installed": {each.name: each.version for each in importlib.metadata.distributions()},
        "probabilities": client.predict_proba("m", asked["rows"]).values.tolist(),
        "streamed": next(client.predict_stream("m", [asked["rows"]])).values.tolist(),
        "gathered": asyncio.run(gathered()),
    }))
"""


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    weald.publish(folder / "registry", "m", MODEL)
    files, tokens = certificates(folder), folder / "tokens.toml"
    tokens.write_text(f'[app]\ntoken = "{TOKEN}"\nscopes = ["predict"]')
    records = [dict(zip(weald.convert(MODEL).schema.names, row, strict=True)) for row in ROWS]
    cert, key = files.server
    with serving(folder / "registry", tokens=str(tokens), tls_cert=cert, tls_key=key) as running:
        yield {
            "address": running.address,
            "token": TOKEN,
            "ca": files.ca,
            "rows": ROWS,
            "records": records,
        }


def built(relative):
    return ROOT / relative if (ROOT / relative).exists() else lacking("run `make clients`")


def test_the_python_client_works_alone_on_the_oldest_protobuf(asked):
    command = [built(".venv-client/bin/python"), "-I", "-c", ALONE, json.dumps(asked)]
    found = json.loads(subprocess.check_output(command, timeout=60))
    installed = found["installed"]
    assert installed.keys() - {"pip", "setuptools"} == {
        "weald-client",
        "grpcio",
        "protobuf",
        "numpy",
    }
    assert (
        f"protobuf>={installed['protobuf']}" in (ROOT / "clients/python/pyproject.toml").read_text()
    )
    np.testing.assert_allclose(found["probabilities"], MODEL.predict_proba(X))
    assert found["streamed"] == found["gathered"] == list(MODEL.predict(X))


def test_the_typescript_client(asked):
    built("clients/typescript/dist/index.js")
    asked = asked | {"address": f"https://{asked['address']}"}
    command = [program("node"), Path(__file__).with_name("calls.mjs"), json.dumps(asked)]
    found, labels = json.loads(subprocess.check_output(command, timeout=60)), list(MODEL.predict(X))
    np.testing.assert_allclose(found.pop("probabilities"), MODEL.predict_proba(X))
    assert found == {
        "streamed": [labels, "InvalidArgument", labels],
        "classes": ["high", "low"],
        "byName": labels,
        "leaves": MODEL.apply(X).tolist(),
        "unknown": "NotFound",
        "anonymous": "Unauthenticated",
    }
