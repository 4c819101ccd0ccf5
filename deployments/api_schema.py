"""The OpenAPI description of the two endpoints that parse their own bodies."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, TypeAdapter

from confide.conversation import Trace

_REFERENCE = "#/components/schemas/{model}"


class Error(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Failure(BaseModel):
    error: Error


class Said(BaseModel):
    role: str
    content: str


class Choice(BaseModel):
    index: int
    message: Said
    finish_reason: str


class Completion(BaseModel):
    id: str
    model: str
    choices: list[Choice]
    usage: dict[str, int]
    confide: Trace


FAILURES: dict[int | str, dict[str, Any]] = {status: {"model": Failure} for status in (400, 404, 413, 429, 503)}
COMPLETION = FAILURES | {200: {"model": Completion, "content": {"text/event-stream": {}}}}
ANALYSIS = FAILURES | {200: {"model": Trace}}


def describe_bodies(app: FastAPI, body: type[BaseModel]) -> None:
    schema, document = TypeAdapter(body).json_schema(ref_template=_REFERENCE), app.openapi()
    document["components"]["schemas"] |= schema.pop("$defs")
    example = {"model": "confide", "messages": [{"role": "user", "content": "My dog died this morning."}]}
    for path in document["paths"].values():
        if "post" in path:
            content = {"application/json": {"schema": schema, "example": example}}
            path["post"]["requestBody"] = {"required": True, "content": content}
