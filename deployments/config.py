"""The service's settings."""

import re

from pydantic import Field, field_validator, model_validator

from confide.config import Config
from confide.generation.engine import EngineConfig
from confide.pipeline.approved import ApprovedSettings
from confide.pipeline.crisis_texts import CrisisMessages

GRAPH, RETRIEVAL = "confide", "confide-retrieval"  # the models that every service has
STAGES = ("guard", "encoder", "classifier", "length", "retriever", "gate", "knowledge", "generator")


class Resources(Config):
    """What each replica of a deployment reserves, and how far the deployment scales."""

    cpus: float = Field(0.1, ge=0)
    gpus: float | None = Field(None, ge=0)  # by default none, except that vLLM takes its share of one
    min_replicas: int = Field(1, ge=0)
    max_replicas: int = Field(1, ge=1)
    target_requests: float = Field(8, gt=0)  # ongoing requests for each replica that autoscaling aims at
    downscale_seconds: float = Field(300, ge=0)  # how long the load must have been lower

    @model_validator(mode="after")
    def _ordered(self) -> "Resources":
        if self.min_replicas > self.max_replicas:
            raise ValueError("min_replicas exceeds max_replicas")
        return self


class Deployments(Config):
    api: Resources = Resources(target_requests=64)
    guard: Resources = Resources()
    encoder: Resources = Resources()
    classifier: Resources = Resources()
    length: Resources = Resources()
    retriever: Resources = Resources()
    gate: Resources = Resources()
    knowledge: Resources = Resources()
    generator: Resources = Resources(cpus=1, target_requests=12)
    models: Resources = Resources()  # of each research model

    @model_validator(mode="after")
    def _awake(self) -> "Deployments":
        if any(name != "generator" and not resources.min_replicas for name, resources in self):
            raise ValueError("only the generator can scale to zero")
        return self


class Limits(Config):
    """Of each API replica."""

    queue: int = Field(48, ge=0)  # requests that may wait, for each generator replica that there can be
    requests_per_minute: float = Field(30_000, ge=1)
    seconds: float = Field(90, gt=0)  # for any one stage of a turn


class ServiceConfig(Config):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    open_access: bool = False  # allows an address other than loopback without CONFIDE_API_KEY
    bundle: str | None = None
    models: dict[str, str] = {}  # research models: each one's name in the API, and its bundle
    engine: EngineConfig = EngineConfig()
    crisis: CrisisMessages = CrisisMessages()
    retrieval: ApprovedSettings = ApprovedSettings()
    ratings: str | None = None  # an SQLite file; giving one switches on the page's Rate tab
    limits: Limits = Limits()
    deployments: Deployments = Deployments()

    @field_validator("models")
    @classmethod
    def _plain_names(cls, models: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"[\w.-]+", name) and name not in (GRAPH, RETRIEVAL) for name in models):
            raise ValueError('a name has letters, digits, ".", "_" and "-" only, and is not one of ours')
        return models

    @property
    def url(self) -> str:
        """Where the service answers on its own machine."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def deployed(self) -> list[str]:
        return ["api", *STAGES, *["models"] * len(self.models)]

    @property
    def capacity(self) -> int:
        return (self.engine.slots + self.limits.queue) * self.deployments.generator.max_replicas

    def resources(self, name: str, *, with_gpus: bool = False) -> Resources:
        """`with_gpus` says that the cluster has some."""
        resources: Resources = getattr(self.deployments, name)
        if resources.gpus is None and name == "generator" and with_gpus and self.engine.can_use_gpu():
            return resources.model_copy(update={"gpus": self.engine.gpu_memory})
        return resources
