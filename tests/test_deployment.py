"""What can be checked of deploy/ without a container engine or a cluster."""

import subprocess
from dataclasses import fields
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.outside import program
from weald_server.security.tokens import Tokens
from weald_server.settings import Settings

DEPLOY = Path(__file__).parents[1] / "deploy"
VARIABLES = {f"WEALD_{setting.name.upper()}" for setting in fields(Settings)} | {"WEALD_THREADS"}


@pytest.fixture(scope="module")
def resources():
    rendered = subprocess.check_output([program("kubectl"), "kustomize", DEPLOY / "kubernetes"])
    return list(yaml.safe_load_all(rendered))


def test_the_manifests_fit_the_schemas_of_kubernetes(resources):
    assert len(resources) == 9
    for resource in resources:
        kubernetes_validate.validate(resource, "1.33", strict=True)


def test_each_pod_is_locked_down_and_given_real_settings(resources):
    (shared,) = (each["data"] for each in resources if each["kind"] == "ConfigMap")
    pods = [
        each["spec"]["template"]["spec"] for each in resources if "template" in each.get("spec", {})
    ]
    assert len(pods) == 2
    for pod in pods:
        (container,) = pod["containers"]
        given = shared | {each["name"]: each["value"] for each in container.get("env", ())}
        mounts = {each["mountPath"]: each.get("readOnly") for each in container["volumeMounts"]}
        assert given.keys() <= VARIABLES
        assert all(mounts[str(Path(each).parent)] for each in given.values() if each[0] == "/")
        assert (mounts["/registry"], mounts["/tmp"]) == (True, None)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        drain = float(given.get("WEALD_DRAIN_DELAY_SECONDS", 0)) + Settings().drain_seconds
        assert drain < pod["terminationGracePeriodSeconds"]


def test_compose_finds_its_files_and_its_token_may_scrape(tmp_path):
    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    subprocess.run([DEPLOY / "make-secrets", secrets := tmp_path / "secrets"], check=True)
    assert all((tmp_path / each["file"]).exists() for each in compose["secrets"].values())
    assert compose["services"]["weald"]["environment"].keys() <= VARIABLES
    for service in compose["services"].values():
        sources = [str(each).partition(":")[0] for each in service["volumes"]]
        assert all((DEPLOY / each).exists() for each in sources if each.startswith("./"))
    tokens = Tokens("tokens.toml", (secrets / "tokens.toml").read_bytes())
    assert tokens.holder(f"Bearer {(secrets / 'prometheus').read_text()}").scopes == {"view"}
    check = [program("promtool"), "check", "config", "--syntax-only"]
    subprocess.run([*check, DEPLOY / "compose/prometheus.yml"], check=True, capture_output=True)
