"""Errors in the shape that OpenAI's clients read."""

from typing import Any

from starlette.responses import JSONResponse


def error_body(status: int, message: str, field: str | None = None, code: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": field, "code": code}}


def error_response(status: int, message: str, field: str | None = None, code: str | None = None) -> JSONResponse:
    return JSONResponse(error_body(status, message, field, code), status)
