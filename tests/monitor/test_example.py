"""The worked example of docs/monitoring.md prints what the page says."""

import re
import tempfile
from pathlib import Path

from tests.outside import shared_file


def test_the_hospital_table_replayed(monkeypatch, capsys, tmp_path):
    page = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    example = page[page.index("## A worked example") :]
    code, printed = re.findall(r"```\w+\n(.*?)```", example, re.DOTALL)
    monkeypatch.chdir(shared_file("data/covid_testing_deid.csv").parent)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    exec(code, {})
    assert capsys.readouterr().out == printed
