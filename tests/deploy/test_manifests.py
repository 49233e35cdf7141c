"""Compose, Kubernetes and the image, as far as they can be checked without a container engine."""

import re
import tomllib
from pathlib import Path

import pytest
import typer
import yaml

from spangate.cli import app
from support.deploy import DEPLOY, compose
from support.paths import ROOT
from support.service import Served
from support.waiting import free_port


def parsed(words):
    """As the command line reads them, without running the command."""
    return typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:]).params


def built(kube, name):
    objects = yaml.safe_load_all(kube.kubectl("kustomize", DEPLOY / "kubernetes" / name).stdout)
    return {(item["kind"], re.sub(r"-\w{10}$", "", item["metadata"]["name"])): item for item in objects}


def open_kind(kind):
    """The operator's schemas are not the project's to carry, so the fields of `spec` go unchecked."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.postgres.yaml"]], ids=len)
def test_compose_mounts_what_exists_and_publishes_only_on_loopback(files):
    services = compose(*files)
    assert {"kafka", "collector", "spangate", "prometheus", "grafana", "demo"} <= services.keys()
    for service in services.values():
        assert all(Path(v["source"]).exists() for v in service.get("volumes", ()) if v["type"] == "bind")
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        if "build" in service:
            assert Path(service["build"]["context"], service["build"]["dockerfile"]).exists()
            assert parsed(service["command"])


def test_the_compose_override_puts_every_worker_on_one_database():
    services = compose("compose.yaml", "compose.postgres.yaml")
    first, others = services["spangate"], services["worker"]
    assert others["command"] == first["command"] and "ports" not in others
    assert others["environment"]["SPANGATE_DATABASE"] == first["environment"]["SPANGATE_DATABASE"]
    assert others["networks"]["default"]["aliases"] == ["spangate"]


def test_the_image_gets_every_source_folder_and_does_not_run_as_root():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ].values()
    assert {f"!{folder}" for folder in folders} <= set((ROOT / ".dockerignore").read_text().split())
    steps = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", steps, re.M) == ["10001"]
    assert parsed(yaml.safe_load(re.search(r"^CMD (.*)", steps, re.M)[1]))["listen"] == "0.0.0.0:4318"


def test_a_real_api_server_accepts_the_base_and_then_the_overlay(kube):
    kube.install_crds([open_kind("ServiceMonitor"), open_kind("PrometheusRule")])
    # The namespace warns of a pod that is not `restricted`.
    for name in ("base", "monitoring", "postgres"):
        kube.apply(list(built(kube, name).values()), "--warnings-as-errors", "--force-conflicts")
    workers = kube.http.get("/apis/apps/v1/namespaces/spangate/deployments/spangate").json()["spec"]
    assert workers["replicas"] == 3
    assert not any("persistentVolumeClaim" in volume for volume in workers["template"]["spec"]["volumes"])


def test_the_pod_answers_its_probes_and_scrapes_while_kafka_is_down(kube, tmp_path):
    base = built(kube, "base")
    pod = base["Deployment", "spangate"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    options = parsed(container["args"])
    assert {options["kafka"], options["topic"]} == {
        f"$({key})" for key in base["ConfigMap", "spangate-kafka"]["data"]
    }

    monitor = built(kube, "monitoring")["ServiceMonitor", "spangate"]["spec"]
    service = base["Service", "spangate"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

    for key in ("send", "read", "operate"):
        (tmp_path / key).write_text(key * 8)
    text = base["ConfigMap", "spangate-config"]["data"][
        str(Path(options["config"]).relative_to(mounts["config"]))
    ]
    config, token = text.replace(mounts["tokens"], str(tmp_path)), monitor["endpoints"][0]["authorization"]
    token = (tmp_path / token["credentials"]["key"]).read_text()
    with Served(tmp_path, config, "--kafka", f"127.0.0.1:{free_port()}", token=token) as served:
        assert not served.ready()
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert served.http.get(
                container[probe]["httpGet"]["path"], headers={"Authorization": ""}
            ).is_success
        assert served.metric("spangate_ready") == 0
        assert served.gate()["decision"] == "wait"
