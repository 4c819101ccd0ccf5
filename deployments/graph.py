"""The service's three Serve applications. A stage is the library's own class, unchanged."""

from collections.abc import Mapping
from typing import Any

import ray
from ray import serve
from ray.serve import Application

from confide.bundle import Bundle
from confide.bundle.model_card import ModelCard
from confide.config import merged_config
from confide.generation.generator import generator_class
from confide.retrieval.knowledge import KnowledgeSearch
from confide.retrieval.replies import ReplyIndex
from confide.understanding.encoder import Encoder
from confide.understanding.guard import Guard
from confide.understanding.heads import Classifier, KnowledgeGate, LengthPredictor
from deployments.api import Api
from deployments.capacity import has_gpus
from deployments.config import Resources, ServiceConfig
from deployments.research_model import ResearchModel
from deployments.web_ui import WebUi

MAX_ONGOING_REQUESTS = 4096  # Serve's default is 5; the API's own limit is what bounds the load
GPU_LABEL = "confide/gpu"


class _Root(Guard):
    """An application has one root, and Serve deploys whatever is bound to it."""

    def __init__(self, bundle: Bundle, **_stages: Any) -> None:
        super().__init__(bundle)


def build_graph(settings: Mapping[str, Any]) -> Application:
    """All that comes from the bundle. It has no route; a new bundle's runs beside it until the API has moved."""
    config = merged_config(ServiceConfig, settings)
    bundle, with_gpus = Bundle.open(config.bundle), ray.is_initialized() and has_gpus()

    def bind(name: str, stage: type, *arguments: Any, **keywords: Any) -> Application:
        # What a generator has no slot for waits outside, where a new replica can take it.
        at_once = config.engine.slots if name == "generator" else MAX_ONGOING_REQUESTS
        return _deployment(name, stage, config.resources(name, with_gpus=with_gpus), at_once).bind(
            bundle, *arguments, **keywords
        )

    return bind(
        "guard",
        _Root,
        encoder=bind("encoder", Encoder),
        classifier=bind("classifier", Classifier),
        length=bind("length", LengthPredictor),
        retriever=bind("retriever", ReplyIndex, on_gpu=bool(config.resources("retriever").gpus)),
        gate=bind("gate", KnowledgeGate),
        knowledge=bind("knowledge", KnowledgeSearch),
        generator=bind("generator", generator_class(config.engine), config.engine),
    )


def build_api(settings: Mapping[str, Any]) -> Application:
    config = merged_config(ServiceConfig, settings)
    runs = {name: Bundle.open(location) for name, location in config.models.items()}
    models = {
        f"model-{name}": _deployment(f"model-{name}", ResearchModel, config.resources("models")).bind(run)
        for name, run in runs.items()
    }
    controls = {name: ModelCard.of(run).controls for name, run in runs.items()}
    return _deployment("api", serve.ingress()(Api), config.resources("api")).bind(config, controls, **models)


def build_ui(settings: Mapping[str, Any]) -> Application:
    """Always one replica: Gradio's queue lives in one process."""
    config, page = merged_config(ServiceConfig, settings), _deployment("ui", serve.ingress()(WebUi), Resources())
    # The ratings are on one node's disk, so the page must not move.
    on_head = {"num_cpus": Resources().cpus, "resources": {"node:__internal_head__": 0.001}}
    return (page.options(ray_actor_options=on_head) if config.ratings else page).bind(config)


def _deployment(name: str, stage: type, resources: Resources, at_once: int = MAX_ONGOING_REQUESTS) -> serve.Deployment:
    scaling: dict[str, Any] = {"num_replicas": resources.min_replicas}
    if resources.max_replicas > resources.min_replicas:
        pace = {"metrics_interval_s": 1, "look_back_period_s": 4, "upscale_delay_s": 2}
        scaling = {
            "autoscaling_config": pace
            | resources.model_dump(include={"min_replicas", "max_replicas"})
            | {"initial_replicas": max(1, resources.min_replicas), "downscale_delay_s": resources.downscale_seconds}
            | {"target_ongoing_requests": resources.target_requests}
        }
    needs = {"num_cpus": resources.cpus, "num_gpus": resources.gpus or 0}
    deployment: serve.Deployment = serve.deployment(
        stage,
        name=name,
        ray_actor_options=needs | ({} if resources.gpus else _off_gpu_nodes()),
        max_ongoing_requests=at_once,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.5,
        graceful_shutdown_timeout_s=120,
        logging_config={"enable_access_log": False},
        **scaling,
    )
    return deployment


def _off_gpu_nodes() -> dict[str, Any]:
    """A replica on a GPU node would keep it from being scaled away. It goes there only if it fits nowhere else."""
    nodes = [each["NodeID"] for each in ray.nodes() if each["Resources"].get("GPU")] if ray.is_initialized() else []
    selector = {GPU_LABEL: "!true"} | ({"ray.io/node-id": f"!in({','.join(nodes)})"} if nodes else {})
    return {"label_selector": selector, "fallback_strategy": [{"label_selector": {}}]}
