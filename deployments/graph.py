"""Binds each stage of the turn as a deployment. A stage is the library's own class, unchanged."""

from typing import Any

from ray import serve
from ray.serve import Application

from confide.bundle import Bundle
from confide.bundle.model_card import ModelCard
from confide.generation.generator import Generator
from confide.retrieval.knowledge import KnowledgeSearch
from confide.retrieval.replies import ReplyIndex
from confide.understanding.encoder import Encoder
from confide.understanding.guard import Guard
from confide.understanding.heads import Classifier, KnowledgeGate, LengthPredictor
from deployments.api import Api
from deployments.config import Resources, ServiceConfig
from deployments.research_model import ResearchModel
from deployments.web_ui import WebUi

MAX_ONGOING_REQUESTS = 256  # Serve's default of 5 would cap the generator's batch


def build_api(config: ServiceConfig) -> Application:
    bundle = Bundle.open(config.bundle)

    def bind(name: str, stage: type, *arguments: Any, **keywords: Any) -> Application:
        return _deployment(name, stage, config.resources(name)).bind(*arguments, **keywords)

    stages = {
        "guard": bind("guard", Guard, bundle),
        "encoder": bind("encoder", Encoder, bundle),
        "classifier": bind("classifier", Classifier, bundle),
        "length": bind("length", LengthPredictor, bundle),
        "retriever": bind("retriever", ReplyIndex, bundle, on_gpu=bool(config.resources("retriever").gpus)),
        "gate": bind("gate", KnowledgeGate, bundle),
        "knowledge": bind("knowledge", KnowledgeSearch, bundle),
        "generator": bind("generator", Generator, bundle, config.engine),
    }
    runs = {name: Bundle.open(location) for name, location in config.models.items()}
    stages |= {
        f"model-{name}": _deployment(f"model-{name}", ResearchModel, config.resources("models")).bind(run)
        for name, run in runs.items()
    }
    controls = {name: ModelCard.of(run).controls for name, run in runs.items()}
    return bind("api", serve.ingress()(Api), config, controls, **stages)


def build_ui(config: ServiceConfig) -> Application:
    """Always one replica: Gradio's queue lives in one process."""
    return _deployment("ui", serve.ingress()(WebUi), Resources()).bind(config)


def _deployment(name: str, stage: type, resources: Resources) -> serve.Deployment:
    scaling: dict[str, Any] = {"num_replicas": resources.min_replicas}
    if resources.max_replicas > resources.min_replicas:
        limits = resources.model_dump(include={"min_replicas", "max_replicas"})
        scaling = {"autoscaling_config": limits | {"target_ongoing_requests": resources.target_requests}}
    deployment: serve.Deployment = serve.deployment(
        stage,
        name=name,
        ray_actor_options={"num_cpus": resources.cpus, "num_gpus": resources.gpus or 0},
        max_ongoing_requests=MAX_ONGOING_REQUESTS,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config={"enable_access_log": False},
        **scaling,
    )
    return deployment
