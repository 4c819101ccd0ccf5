"""The HTTP API, over any responders."""

import asyncio
import json
import secrets
import time
import uuid
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException as RoutingError

from confide.conversation import Chat, Event, Message, Responder, Sampling, collect
from confide.pipeline.request import BadRequest, ChatRequest, bad_request, check_controls
from deployments.completions import chunks, completion
from deployments.errors import error_response, stage_failures

MAX_BODY_BYTES = 16 << 20
READY_SECONDS = 10
MAX_CHOICES = 16


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(ChatRequest):
    model: str = "confide"
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


@dataclass(frozen=True)
class ServedModel:
    responder: Responder
    controls: dict[str, list[str]] = field(default_factory=dict)  # what a request may force, and to which values

    def chat(self, body: CompletionRequest) -> Chat:
        chat = body.chat()
        check_controls(chat.controls, self.controls)
        return chat

    def choices(self, body: CompletionRequest) -> list[AsyncGenerator[Event, None]]:
        chat = self.chat(body)
        if chat.sampling.seed is None:
            chat = replace(chat, sampling=replace(chat.sampling, seed=secrets.randbits(62)))
        return [
            self.responder.respond(replace(chat, sampling=chat.sampling.for_choice(at))) for at in range(body.n or 1)
        ]


def build_app(models: Mapping[str, ServedModel]) -> FastAPI:
    # The documentation pages would load their scripts from a CDN.
    app = FastAPI(title="Confide", openapi_url=None)
    started = int(time.time())

    def card(name: str) -> dict[str, Any]:
        controls = served(name).controls
        return {"id": name, "object": "model", "created": started, "owned_by": "confide", "controls": controls}

    def served(name: str) -> ServedModel:
        if name not in models:
            raise UnknownModel("model", f"no such model; this service has {', '.join(models)}")
        return models[name]

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        body = await _parse(request)
        choices = served(body.model).choices(body)
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.model}
        with stage_failures():
            if not body.stream:
                return JSONResponse(envelope | await completion(choices))
            # Awaited here, so that an early failure still gets its own status code.
            first = await anext(choices[0])
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        events = chunks(envelope, first, choices, with_usage=with_usage)
        return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})

    @app.post("/v1/analyze")
    async def analyze(request: Request) -> Response:
        body = await _parse(request)
        model = served(body.model)
        analysis = model.responder.analyze(model.chat(body))
        with stage_failures():
            return JSONResponse((await analysis).as_json())

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [card(name) for name in models]}

    @app.get("/v1/models/{name}")
    async def get_model(name: str) -> dict[str, Any]:
        return card(name)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> dict[str, str]:
        """Ready means that every model can answer, so each is asked for one token."""
        probe = Chat((Message("user", "What is the capital of France?"),), sampling=Sampling(max_tokens=1))
        with stage_failures():
            async with asyncio.timeout(READY_SECONDS):
                await asyncio.gather(*(collect(model.responder.respond(probe)) for model in models.values()))
        return {"status": "ready"}

    @app.get("/")
    async def root() -> Response:
        return RedirectResponse("/ui/")

    @app.exception_handler(BadRequest)
    async def refuse(_: Request, error: BadRequest) -> Response:
        if isinstance(error, UnknownModel):
            return error_response(404, str(error), error.field, "model_not_found")
        return error_response(400, str(error), error.field)

    @app.exception_handler(RoutingError)
    async def fail(_: Request, error: RoutingError) -> Response:
        return error_response(error.status_code, error.detail)

    return app


class UnknownModel(BadRequest):
    pass


async def _parse(request: Request) -> CompletionRequest:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the request is larger than {MAX_BODY_BYTES >> 20} MB")
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise BadRequest(None, "the body must be a JSON object with a messages field")
    try:
        return CompletionRequest.model_validate(fields)
    except ValidationError as error:
        raise bad_request(error) from None
