"""Builds all that the replicas load, where its progress can be seen and an error comes at once."""

from confide.bundle import Bundle
from confide.bundle.prepared import prepared
from confide.chat_server import ChatServer
from confide.generation.engine import EngineConfig, model_folder
from confide.retrieval.knowledge import KnowledgeSearch
from confide.retrieval.replies import ReplyIndex


def prepare(bundle: Bundle, engine: EngineConfig) -> None:
    for part in ("guard", "encoder"):
        prepared(bundle, part, "onnx")
    if engine.resolved() == "remote":
        ChatServer.at(str(engine.model))
    else:
        model_folder(bundle, engine)
    ReplyIndex(bundle)
    KnowledgeSearch(bundle)
