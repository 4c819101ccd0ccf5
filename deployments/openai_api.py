"""The HTTP API, over any responders."""

import json
import math
import secrets
import time
import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException as RoutingError

from confide.conversation import Chat, Event, Responder, Trace, collect
from confide.pipeline.request import BadRequest, ChatRequest, bad_request, check_controls
from deployments import api_schema, metrics
from deployments.admission import Admission, Door
from deployments.completions import chunks, completion
from deployments.errors import error_response, stage_failures
from deployments.readiness import PROBE, Readiness

MAX_BODY_BYTES = 16 << 20
BUSY_REQUESTS = 12
LATELY_SECONDS = 5
MAX_CHOICES = 16
MAX_SAMPLES = 32  # n times best_of


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(ChatRequest):
    model: str = "confide"
    n: int | None = Field(None, ge=1, le=MAX_CHOICES)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


@dataclass
class ServedModel:
    responder: Responder
    controls: dict[str, list[str]] = field(default_factory=dict)  # what a request may force, and to which values
    may_sleep: bool = False  # its generator scales to zero, and a probe must not wake it
    _generated_at: float = field(default=-math.inf, init=False)

    def chat(self, body: CompletionRequest) -> Chat:
        chat = body.chat()
        check_controls(chat.controls, self.controls)
        return chat

    def choices(self, body: CompletionRequest) -> list[AsyncGenerator[Event, None]]:
        chat = self.chat(body)
        if (body.n or 1) * chat.sampling.best_of > MAX_SAMPLES:
            raise BadRequest("best_of", f"n times best_of may be {MAX_SAMPLES} at most")
        if chat.sampling.seed is None:
            chat = replace(chat, sampling=replace(chat.sampling, seed=secrets.randbits(62)))
        chats = [replace(chat, sampling=chat.sampling.for_choice(at)) for at in range(body.n or 1)]
        return [metrics.counted(body.model, self._watched(each)) for each in chats]

    async def _watched(self, chat: Chat) -> AsyncGenerator[Event, None]:
        generated = False
        async with aclosing(self.responder.respond(chat)) as events:
            async for event in events:
                if isinstance(event, Trace):
                    generated = event.english and not event.crisis
                elif generated:
                    self._generated_at = time.monotonic()
                yield event

    async def probe(self, busy: bool) -> Trace:
        """Where users are being answered, a probe would only wait behind them for the generator."""
        if self.may_sleep or (busy and time.monotonic() - self._generated_at < LATELY_SECONDS):
            return await self.responder.analyze(PROBE)
        return (await collect(self.responder.respond(PROBE))).trace


def build_app(models: Mapping[str, ServedModel], door: Door | None = None) -> FastAPI:
    # FastAPI's own documentation page would load its scripts from a CDN.
    app: FastAPI = FastAPIOffline(title="Confide", redoc_url=None, swagger_ui_parameters={"validatorUrl": None})
    started, admitted = int(time.time()), door or Door()
    readiness = Readiness([model.probe for model in models.values()])
    app.add_middleware(Admission, door=admitted)

    def card(name: str) -> dict[str, Any]:
        controls = served(name).controls
        return {"id": name, "object": "model", "created": started, "owned_by": "confide", "controls": controls}

    def served(name: str) -> ServedModel:
        if name not in models:
            raise UnknownModel("model", f"no such model; this service has {', '.join(models)}")
        return models[name]

    @app.post("/v1/chat/completions", responses=api_schema.COMPLETION)
    async def chat_completions(request: Request) -> Response:
        body = await _parse(request)
        choices = served(body.model).choices(body)
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.model}
        with stage_failures():
            if not body.stream:
                return JSONResponse(envelope | await completion(choices), headers=metrics.timing_header())
            # Awaited here, so that an early failure still gets its own status code.
            first = await anext(choices[0])
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        events = chunks(envelope, first, choices, with_usage=with_usage)
        headers = metrics.timing_header() | {"Cache-Control": "no-cache"}
        return StreamingResponse(events, media_type="text/event-stream", headers=headers)

    @app.post("/v1/analyze", responses=api_schema.ANALYSIS)
    async def analyze(request: Request) -> Response:
        body = await _parse(request)
        model = served(body.model)
        analysis = model.responder.analyze(model.chat(body))
        with stage_failures():
            return JSONResponse((await analysis).as_json(), headers=metrics.timing_header())

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [card(name) for name in models]}

    @app.get("/v1/models/{name}", responses=api_schema.FAILURES)
    async def get_model(name: str) -> dict[str, Any]:
        return card(name)

    @app.get("/healthz")
    async def healthz() -> dict[str, Any]:
        return {"status": "ok", "requests": admitted.inside}

    @app.get("/readyz", responses=api_schema.FAILURES)
    async def readyz() -> dict[str, Any]:
        """Ready means that every model can answer, so each is asked for one token."""
        if admitted.draining:
            raise HTTPException(503, "the service is stopping")
        with stage_failures():
            traces = await readiness.traces(busy=admitted.inside > BUSY_REQUESTS)
        missing = sorted({stage for trace in traces for stage in trace.missing})
        return {"status": "degraded", "missing": missing} if missing else {"status": "ready"}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def root() -> Response:
        return RedirectResponse("/ui/")

    @app.exception_handler(BadRequest)
    async def refuse(_: Request, error: BadRequest) -> Response:
        if isinstance(error, UnknownModel):
            return error_response(404, str(error), error.field, "model_not_found")
        return error_response(400, str(error), error.field)

    @app.exception_handler(RoutingError)
    async def fail(_: Request, error: RoutingError) -> Response:
        response = error_response(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    api_schema.describe_bodies(app, CompletionRequest)
    return app


class UnknownModel(BadRequest):
    pass


async def _parse(request: Request) -> CompletionRequest:
    metrics.start_timing()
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
