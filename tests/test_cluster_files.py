"""The files that describe a cluster, against Ray's own schemas. Nothing is launched."""

import re
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from cluster.local_ray import NO_REPORTS
from confide import ConfideError
from deployments.capacity import has_gpus, node_kinds, room_for
from deployments.config import ServiceConfig

ROOT = Path(__file__).parents[1]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_the_cluster_file_is_valid_and_its_gpus_scale_from_none():
    from jsonschema import ValidationError
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(config := prepare_config(read("ray_cluster.yaml")))
    groups = config["available_node_types"]
    assert "GPU" not in groups.pop(config["head_node_type"])["resources"]
    assert all(each["resources"]["GPU"] and each["min_workers"] == 0 < each["max_workers"] for each in groups.values())
    assert any("make install" in command for command in config["worker_setup_commands"])
    with pytest.raises(ValidationError):
        validate_config(prepare_config(read("ray_cluster.yaml") | {"max_wrokers": 1}))


def test_the_serve_config_is_valid_and_its_applications_build():
    from ray.serve import Application
    from ray.serve.schema import ServeDeploySchema

    config = ServeDeploySchema.model_validate(read("cluster/serve.yaml"))
    for application in config.applications:
        module, _, builder = application.import_path.partition(":")
        assert isinstance(getattr(import_module(module), builder)(application.args), Application)
        # The settings' host decides whether a key is required, so it must be the true one.
        settings = ServiceConfig.model_validate(application.args)
        assert (settings.host, settings.port) == (config.http_options.host, config.http_options.port)


def test_kuberay_and_the_image_run_that_config_on_the_pinned_ray():
    spec, dockerfile = read("cluster/rayservice.yaml")["spec"], (ROOT / "Dockerfile").read_text()
    assert yaml.safe_load(spec["serveConfigV2"]) == read("cluster/serve.yaml")
    assert f"ray=={spec['rayClusterConfig']['rayVersion']}" in (ROOT / "constraints.txt").read_text()
    assert "cluster/serve.yaml" in dockerfile and "confide bundle build" in dockerfile
    on_nodes, in_image = (
        dict(re.findall(r"(RAY_\w+)=(\w+)", t)) for t in ((ROOT / "cluster/node.env").read_text(), dockerfile)
    )
    assert on_nodes == in_image and NO_REPORTS.items() <= on_nodes.items()


def test_groups_that_have_no_node_yet_count_as_room(monkeypatch):
    monkeypatch.setenv("CONFIDE_NODE_GROUPS", str(ROOT / "ray_cluster.yaml"))
    assert has_gpus() and room_for({"CPU": 1, "GPU": 0.5}, "a trial") == 24
    with pytest.raises(ConfideError, match="the most is 1 GPU"):
        room_for({"GPU": 2}, "a trial")
    monkeypatch.setenv("CONFIDE_NODE_GROUPS", str(ROOT / "cluster/kuberay_groups.yaml"))
    groups = read("cluster/rayservice.yaml")["spec"]["rayClusterConfig"]["workerGroupSpecs"]
    limits = [each["template"]["spec"]["containers"][0]["resources"]["limits"] for each in groups]
    assert [(kind["CPU"], kind.get("GPU"), count) for kind, count in node_kinds()[1:]] == [
        (limit["cpu"], limit.get("nvidia.com/gpu"), group["maxReplicas"])
        for limit, group in zip(limits, groups, strict=True)
    ]
