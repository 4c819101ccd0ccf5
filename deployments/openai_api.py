"""The HTTP API, over any responders."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException as RoutingError

from confide.conversation import Chat, Event, Finish, Message, Responder, Sampling, Trace, collect
from confide.pipeline.request import BadRequest, ChatRequest, bad_request
from deployments.errors import error_body, error_response

MAX_BODY_BYTES = 16 << 20
READY_SECONDS = 10
UNAVAILABLE = "a part of the service failed; try again"
logger = logging.getLogger("ray.serve")


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(ChatRequest):
    model: str = "confide"
    stream: bool | None = None
    stream_options: StreamOptions | None = None


def build_app(models: Mapping[str, Responder]) -> FastAPI:
    # The documentation pages would load their scripts from a CDN.
    app = FastAPI(title="Confide", openapi_url=None)
    started = int(time.time())

    def card(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "confide"}

    def responder(name: str) -> Responder:
        if name not in models:
            raise UnknownModel("model", f"no such model; this service has {', '.join(models)}")
        return models[name]

    @app.post("/v1/chat/completions")
    async def chat_completions(request: Request) -> Response:
        body = await _parse(request)
        events = responder(body.model).respond(body.chat())
        envelope = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.model}
        with _stage_failures():
            if not body.stream:
                return JSONResponse(envelope | await _completion(events))
            # Awaited here, so that an early failure still gets its own status code.
            trace = await anext(events)
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        chunks = _chunks(envelope, trace, events, with_usage=with_usage)
        return StreamingResponse(chunks, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})

    @app.post("/v1/analyze")
    async def analyze(request: Request) -> Response:
        body = await _parse(request)
        analysis = responder(body.model).analyze(body.chat())
        with _stage_failures():
            return JSONResponse(asdict(await analysis))

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [card(name) for name in models]}

    @app.get("/v1/models/{name}")
    async def get_model(name: str) -> dict[str, Any]:
        responder(name)
        return card(name)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> dict[str, str]:
        """Ready means that every model can answer, so each is asked for one token."""
        probe = Chat((Message("user", "What is the capital of France?"),), sampling=Sampling(max_tokens=1))
        with _stage_failures():
            async with asyncio.timeout(READY_SECONDS):
                await asyncio.gather(*(collect(model.respond(probe)) for model in models.values()))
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


@contextmanager
def _stage_failures() -> Iterator[None]:
    """Logs only the kind of failure: an exception's message could quote the conversation."""
    try:
        yield
    except Exception as error:
        logger.error("A request failed with %s", type(error).__name__)
        raise HTTPException(503, UNAVAILABLE) from None


async def _completion(events: AsyncGenerator[Event, None]) -> dict[str, Any]:
    reply = await collect(events)
    message = {"role": "assistant", "content": reply.text}
    choice = {"index": 0, "message": message, "finish_reason": reply.finish.reason, "logprobs": None}
    return {
        "object": "chat.completion",
        "choices": [choice],
        "usage": _usage(reply.finish),
        "confide": asdict(reply.trace),
    }


async def _chunks(
    envelope: dict[str, Any], trace: Event, events: AsyncGenerator[Event, None], *, with_usage: bool
) -> AsyncGenerator[str, None]:
    def chunk(delta: dict[str, str] | None, finish_reason: str | None = None, **more: Any) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return _sent_event(envelope | {"object": "chat.completion.chunk", "choices": choices} | more)

    assert isinstance(trace, Trace)
    try:
        with _stage_failures():
            async with aclosing(events):
                yield chunk({"role": "assistant", "content": ""}, confide=asdict(trace))
                async for event in events:
                    if isinstance(event, str):
                        yield chunk({"content": event})
                    elif isinstance(event, Finish):
                        yield chunk({}, event.reason) + (chunk(None, usage=_usage(event)) if with_usage else "")
    except HTTPException as error:  # a broken stream must not end as if it were whole
        yield _sent_event(error_body(error.status_code, error.detail))
    else:
        yield "data: [DONE]\n\n"


def _sent_event(payload: dict[str, Any]) -> str:
    return f"data: {json.dumps(payload)}\n\n"


def _usage(finish: Finish) -> dict[str, int]:
    prompt, completion = finish.prompt_tokens, finish.completion_tokens
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
