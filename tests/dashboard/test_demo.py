import re
import signal
import subprocess
import sys

import numba
import pytest
from playwright.sync_api import expect

from tests.serving import ANY_PORT, WEALD
from weald.kernels.link import link_one
from weald_client import Client
from weald_server.demo import compiling, hospital


def test_the_monitor_finds_each_fault_and_the_dashboard_shows_it(page):
    command = [WEALD, "demo", "--grpc", ANY_PORT, "--http", ANY_PORT]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as demo:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += demo.stdout.readline() or pytest.fail(said)
            assert all(w in said for w in ("simulated", "PredictProba", "Importance", "Similarity"))
            alarms = re.findall(r"(\w+) alarm on (.+): (.+)", said)
            assert set(alarms) == {
                ("Drift", "surgery-minutes", hospital.BLANK.feature),
                *(("Loss", "surgery-minutes", fault.feature) for fault in hospital.FAULTS),
            }
            for fault in hospital.FAULTS:
                assert said.index(fault.story) < said.index(f"surgery-minutes: {fault.feature}")
            with Client(re.search(r"gRPC on (\S+)\.", said)[1]) as client:
                assert client.predict("readmission", [[81, 9, 3, 11]]).values == ["readmitted"]

            page.goto(re.search(r"Dashboard: (\S+)", said)[1])
            expect(page.locator(".models span")).to_have_text(["Less accurate", "Healthy"])
            for feature, words in (
                ("anaesthesia", "is being left blank"),
                ("operating room", "swapped codes"),
                ("procedure", "a gradual change"),
            ):
                finding = page.locator("article", has_text=feature)
                expect(finding).to_contain_text(words)
                expect(finding).to_contain_text("Since")
                expect(page.locator("#shares .hurts", has_text=feature)).to_be_visible()
            expect(page.locator(".strip.moved:not(.overall) bdi")).to_have_text(["anaesthesia"])
            comparison = page.locator(".comparison", has_text="anaesthesia")
            expect(comparison.locator(".most")).to_have_text("(blank)")
            expect(page.locator("#accuracy")).to_be_in_viewport(ratio=1)

            page.get_by_role("link", name="readmission").click()
            expect(page.locator("article.fine")).to_have_count(2)
            expect(page.locator("#accuracy")).to_contain_text("AUC")

            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()


def test_once_exits_and_tells_of_no_alarm_before_there_is_a_fault():
    code = (
        "import weald_server.demo.hospital as h, weald_server.command as c; h.DAYS = 12; c.main()"
    )
    said = subprocess.check_output([sys.executable, "-c", code, "demo", "--once"], text=True)
    assert "surgery-minutes: Healthy" in said
    assert "alarm" not in said


def test_compiling_is_announced_once_and_only_when_it_happens():
    compiling.fill_cache()
    said = []
    with compiling.compiling(lambda: said.append("compiling")):
        compiling.fill_cache()
        numba.njit(lambda: 1)()  # the user's own
        assert not said
        for _ in range(2):
            numba.njit(link_one.py_func)(0, 1.0)
    assert said == ["compiling"]
