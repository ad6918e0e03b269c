"""The documents' examples run, and their links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import weald
from tests.serving import serving
from weald_server.demo import hospital

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def given_by_the_reader():
    """The files and names that short examples take for granted."""
    cases = hospital.discharges(300, np.random.default_rng(0))
    X, y = pd.DataFrame(cases[0]), cases[1]
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    weald.publish("registry", "readmission", model)
    weald.publish("models", "risk", model)
    stays = X.assign(patient=range(len(X)), readmitted=y)
    stays.to_csv("stays.csv", index=False)
    stays.to_parquet("stays.parquet")
    return {"weald": weald, "model": model, "X": X, "rows": X, "forest": weald.convert(model)}


# The monitoring page needs outside data, and has its own test.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.stem != "monitoring"],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = given_by_the_reader()
    with serving(tmp_path / "registry") as running:
        for example in examples(page):
            running.poll()
            exec(compile(example.replace("127.0.0.1:8500", running.address), page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ]
