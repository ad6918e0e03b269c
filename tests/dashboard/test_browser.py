"""Chromium on the dashboard of a real server."""

import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.monitor import ward
from tests.serving import ANY_PORT, Running
from weald_client import Client
from weald_server.errors import MonitorDownError
from weald_server.server import Server
from weald_server.settings import Settings

FEATURE = "\"'><img src=x onerror=alert(1)>{{7*7}}"
CATEGORY = "</title></svg><script>alert('x')</script>"
LONG = "\u202e" + "W" * 500 + "end"
SCREENS = [(1920, 1080), (1366, 768), (390, 800)]


@contextmanager
def watching(registry, **settings):
    quiet = {"poll_seconds": 3600, "report_seconds": 3600, "state": str(registry / ".state")}
    clock = ward.Clock()
    with (
        Server(registry, Settings(ANY_PORT, ANY_PORT, **quiet | settings), clock) as server,
        Client(str(server.grpc.address)) as client,
    ):
        running = Running(server, client)
        running.clock, running.url = clock, f"http://{server.http.address}/"
        yield running


def a_day(running, model, X):
    running.client.predict(model, X)
    running.server.flush()
    running.clock.now += ward.DAY
    running.server.flush()


def refresh(page):
    page.clock.run_for(10_000)


def assert_fits(page):
    for width, height in SCREENS:
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    page.set_viewport_size({"width": 1920, "height": 1080})


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    registry = tmp_path_factory.mktemp("ward")
    ward.publish(registry)
    return registry


@pytest.fixture
def registry(published, tmp_path):
    return shutil.copytree(published, tmp_path / "registry")


def test_the_page_follows_a_model_from_nothing_to_an_alarm(page, published, tmp_path):
    with watching(tmp_path) as running:
        page.goto(running.url)
        page.evaluate("window.neverReloaded = true")
        expect(page.locator("h1")).to_have_text("No models yet")

        shutil.copytree(published / "stay", tmp_path / "stay")
        running.poll()
        running.client.predict("stay", ward.patients(30, 1)[0])
        running.server.flush()
        refresh(page)
        expect(page.locator(".state")).to_have_text("Too early to tell")
        expect(page.locator(".findings")).to_contain_text("30 of the 250 cases")
        expect(page.locator(".findings")).to_contain_text("Its accuracy is not being checked")

        a_day(running, "stay", ward.patients(300, 2)[0])
        refresh(page)
        expect(page.locator(".state")).to_have_text("Healthy")
        expect(page.locator("#versions")).to_contain_text("3,000 reference cases")
        expect(page.locator("#versions")).to_contain_text("the first outcomes reported")

        running.clock.now += 3 * ward.DAY
        refresh(page)
        expect(page.locator(".state")).to_have_text("No recent cases")

        ward.publish(tmp_path, seed=1)
        running.poll()
        X, _ = ward.patients(300, 3)
        a_day(running, "stay", X.assign(weight=X["weight"] * 10))
        refresh(page)
        expect(page.locator(".state")).to_have_text("Inputs have changed")
        expect(page.locator("article h2").first).to_have_text("“weight” has changed")
        expect(page.locator(".strip.moved:not(.overall) bdi")).to_have_text(["weight"])
        expect(page.locator("#versions")).to_contain_text("version 2 became live")
        assert page.evaluate("window.neverReloaded")

        page.get_by_role("link", name="Week").click()
        page.get_by_role("link", name="Show more").click()
        expect(page.locator(".spans [aria-current]")).to_have_text("Week")
        expect(page.locator(".comparison")).to_have_count(5)


def test_a_page_that_cannot_update_says_so(page, registry, monkeypatch):
    stopped = page.get_by_text("This page has stopped updating")
    with watching(registry) as running:
        a_day(running, "stay", ward.patients(300, 1)[0])
        page.goto(running.url)
        expect(stopped).to_be_hidden()

        # With no help from the script, once enough time has passed.
        page.evaluate("document.getAnimations().forEach(each => each.finish())")
        expect(stopped).to_be_visible()
        refresh(page)
        expect(stopped).to_be_hidden()

        page.route("**/*", lambda route: route.fulfill(body="<p>A proxy's login page"))
        refresh(page)
        expect(stopped).to_be_visible()
        page.unroute_all()

        def down():
            raise MonitorDownError("the monitor cannot be reached")

        with monkeypatch.context() as patch:
            patch.setattr(running.server.monitor, "overview", down)
            refresh(page)
            expect(page.locator("h1")).to_have_text("The monitor is not answering")
        refresh(page)
        expect(page.locator(".state")).to_have_text("Healthy")

    refresh(page)
    expect(stopped).to_be_visible()
    expect(page).to_have_title("Not updating · Weald")
    expect(page.locator(".frame")).to_have_css("filter", "grayscale(1)")


def test_a_wall_screen_signs_in_with_basic_and_stays_fresh(page, registry, tmp_path):
    token, tokens = "t" * 24, tmp_path / "tokens.toml"
    tokens.write_text(f'[wall]\ntoken = "{token}"\nscopes = ["view"]')
    with watching(registry, tokens=str(tokens)) as running:
        assert page.request.get(running.url).status == 401
        page.goto(running.url.replace("//", f"//wall:{token}@"))
        expect(page.locator("h1")).to_have_text("stay")
        ward.publish(registry, monitored=False)
        running.poll()
        running.server.flush()
        refresh(page)
        expect(page.locator(".state")).to_have_text("Unmonitored")


def test_hostile_names_stay_text(page, tmp_path):
    def cases(seed, faulty=False):
        rng = np.random.default_rng(seed)
        codes = (rng.random(600) < (0.9 if faulty else 0.5)).astype(int)
        number = rng.normal(size=600)
        X = pd.DataFrame(
            {FEATURE: pd.Categorical.from_codes(codes, [LONG, CATEGORY]), LONG: number + faulty}
        )
        return X, (-3 if faulty else 3) * codes + number + rng.normal(size=600)

    X, y = cases(0)
    name = "W" * 128
    weald.publish(tmp_path, name, HistGradientBoostingRegressor(max_iter=20).fit(X, y), reference=X)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with watching(tmp_path) as running:
        for day in (1, 2, 3):
            X, y = cases(day, faulty=day == 3)
            at = running.clock.now
            running.client.feedback(name, X, y, version=1, predicted_at=at, id=str(day))
            a_day(running, name, X)

        reply = page.goto(running.url)
        assert "unsafe" not in reply.headers["content-security-policy"]
        for panel in (".findings", "#drift", "#distributions", "#shares"):
            expect(page.locator(panel)).to_contain_text(FEATURE)
            expect(page.locator(panel)).to_contain_text("\\u202eWWW")
        expect(page.locator(".bins bdi", has_text=CATEGORY)).to_have_attribute("title", CATEGORY)
        for query in ("", "?view=inputs", "?view=models", f"?model={FEATURE}", "?span=<img>"):
            page.goto(running.url + query)
            expect(page.locator("img, body script")).to_have_count(0)
            assert "\u202e" not in page.content()
            assert_fits(page)
    assert all(url.startswith(running.url) for url in requested)


def test_200_models_and_2000_features(page, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2000))
    tree = DecisionTreeClassifier(max_depth=2)
    weald.publish(tmp_path, "wide", tree.fit(X, X[:, 0] > 0), reference=X)
    weald.publish(tmp_path, "ward-0", tree.fit(X[:, :2], X[:, 0] > 0))
    for number in range(1, 198):
        shutil.copytree(tmp_path / "ward-0", tmp_path / f"ward-{number}")
    (tmp_path / "torn").mkdir()
    (tmp_path / "torn" / "1.weald").write_bytes(b"<b>")

    with watching(tmp_path) as running:
        a_day(running, "wide", rng.normal(size=(300, 2000)) + 3 * (np.arange(2000) >= 1500))
        page.goto(running.url)
        expect(page.locator(".models bdi").first).to_have_text("torn")
        expect(page.locator(".state")).to_have_text("Not answering")

        page.get_by_role("link", name="All 200 models").click()
        expect(page.locator("h1")).to_have_text("2 of 200 models need attention")
        expect(page.locator("main li")).to_have_count(200)
        expect(page.locator("main li").last).to_be_in_viewport()
        assert_fits(page)

        page.get_by_role("link", name="wide").click()
        expect(page.locator("article").nth(3)).to_contain_text("At least 97 more inputs")
        expect(page.locator("#drift")).to_contain_text("8 of 2,000")
        assert len(page.content()) < 100_000
        assert_fits(page)
