"""Errors in the shape that OpenAI's clients read."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import HTTPException
from starlette.responses import JSONResponse

from confide.conversation import StageDown

UNAVAILABLE = "a part of the service failed; try again"
logger = logging.getLogger("ray.serve")


def error_body(status: int, message: str, field: str | None = None, code: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": field, "code": code}}


def error_response(
    status: int, message: str, field: str | None = None, code: str | None = None, wait: int = 1
) -> JSONResponse:
    headers = {"Retry-After": str(wait)} if status in (429, 503) else None
    return JSONResponse(error_body(status, message, field, code), status, headers)


@contextmanager
def stage_failures() -> Iterator[None]:
    """Logs only the kind of failure: an exception's message could quote the conversation."""
    try:
        yield
    except Exception as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        logger.error("A request failed: %s", cause if isinstance(cause, StageDown) else type(cause).__name__)
        raise HTTPException(503, UNAVAILABLE) from None
