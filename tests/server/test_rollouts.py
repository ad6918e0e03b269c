import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor
from typer.testing import CliRunner

import weald
from tests.serving import serving
from weald.errors import InputError
from weald.model import file
from weald.rollout import HeldVersionWarning
from weald_client import NotApplicableError
from weald_server.command import app

ROW = np.zeros((1, 2))


def constant(value, features=2):
    return weald.convert(DecisionTreeRegressor().fit(np.eye(features), [value] * features))


@pytest.fixture
def registry(tmp_path):
    weald.publish(tmp_path / "registry", "m", constant(1))
    return tmp_path / "registry"


def command(registry, name, *flags):
    named = [] if name == "models" else ["--name", "m"]
    arguments = [name, "--registry", str(registry), *named, *flags]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def answering(running, **options):
    """Each version answers with its own number."""
    reply = running.client.predict("m", ROW, **options)
    assert reply.values.tolist() == [reply.version]
    return reply.version


def test_no_call_fails_through_publishes_and_memory_is_bounded(registry):
    done = threading.Event()
    with serving(registry, spare_versions=2) as running, ThreadPoolExecutor(1) as pool:
        calls = pool.submit(lambda: [answering(running) for _ in iter(done.is_set, True)])
        try:
            for version in range(2, 12):
                weald.publish(registry, "m", constant(version))
                running.poll()
                assert answering(running) == version
        finally:
            done.set()
        assert calls.result() == sorted(calls.result())
        assert answering(running, version=1) == 1
        assert running.metric("weald_model_loaded") == 3


def test_a_half_copied_file_loads_once_whole(registry):
    content, path = file.to_bytes(constant(2).model), registry / "m/2.weald"
    path.write_bytes(content[:-20])
    with serving(registry) as running:
        assert (answering(running), running.metric("weald_model_refused_files")) == (1, 1)
        with pytest.raises(NotApplicableError, match=r"2\.weald.*truncated"):
            answering(running, version=2)
        for written in (content, b"damaged again"):
            path.write_bytes(written)
            running.poll()
            assert answering(running) == 2


def test_vanished_files_unload_nothing(registry):
    weald.publish(registry, "m", constant(2))
    with serving(registry) as running:
        for path in (registry, registry / "m", registry / "m/2.weald"):
            away = path.rename(registry.with_name("away"))
            running.poll()
            assert answering(running) == 2
            away.rename(path)


def test_an_incompatible_version_is_held_until_promoted(registry):
    with pytest.warns(HeldVersionWarning):
        weald.publish(registry, "m", constant(2, features=3))
    weald.publish(registry, "m", constant(3))
    command(registry, "remove", "--version", "1")
    with pytest.warns(HeldVersionWarning):
        weald.publish(registry, "m", constant(4, features=3))
    assert "live 3, held 4" in command(registry, "models")
    with serving(registry) as running:
        assert (answering(running), running.metric("weald_model_held", version="4")) == (3, 1)
        command(registry, "promote", "--version", "4")
        running.poll()
        assert running.client.predict("m", np.zeros((1, 3))).version == 4


def test_canary_shadow_rollback_and_removal(registry):
    for version in (2, 3):
        weald.publish(registry, "m", constant(version))
    command(registry, "promote", "--version", "3", "--canary", "0.5")
    assert "live 2 (pinned), canary 3 (50%)" in command(registry, "inspect")
    assert weald.load(registry, "m", "canary").predict(ROW).tolist() == [3]
    for version in "23":
        with pytest.raises(InputError, match=r"is live|in use"):
            command(registry, "remove", "--version", version)
    with serving(registry) as running:
        assert {answering(running) for _ in range(60)} == {2, 3}
        command(registry, "promote", "--drop", "canary")
        command(registry, "promote", "--version", "1")
        command(registry, "promote", "--version", "3", "--shadow")
        running.poll()
        assert answering(running) == 1
        for _ in range(500):
            if running.metric("weald_shadow_rows_total"):
                break
            time.sleep(0.02)
        assert running.metric("weald_shadow_difference_total", version="3", against="1") == 2
        assert command(registry, "promote", "--follow") == "m: live 3\n"
