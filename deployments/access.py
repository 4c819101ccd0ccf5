"""Who may use the service: the API key, and a refusal of other sites' pages."""

import base64
import contextlib
import ipaddress
import os
import secrets

from fastapi import FastAPI
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from confide.conversation import ConfideError
from deployments.config import ServiceConfig
from deployments.errors import error_response

KEY_VARIABLE = "CONFIDE_API_KEY"
OPEN_PATHS = ("/healthz", "/readyz")


def api_key() -> str | None:
    return os.environ.get(KEY_VARIABLE) or None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_guarded(config: ServiceConfig) -> None:
    if not (is_loopback(config.host) or api_key() or config.open_access):
        raise ConfideError(
            f"anyone who reaches {config.host} could use the service; set {KEY_VARIABLE}, or --set open_access=true"
        )


def guard_access(app: FastAPI, config: ServiceConfig) -> FastAPI:
    require_guarded(config)  # again in each replica, whose node may lack the key
    key = api_key()
    app.add_middleware(_Access, key=key, local_only=is_loopback(config.host) and not key and not config.open_access)
    return app


class _Access:
    def __init__(self, app: ASGIApp, key: str | None, local_only: bool) -> None:
        self._app, self._key, self._local_only = app, key, local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        if request.scope["path"] in OPEN_PATHS:
            return None
        # Any site can point a name of its own at 127.0.0.1.
        if self._local_only and not is_loopback(request.url.hostname):
            return error_response(403, "this service answers to localhost only; behind a proxy, set CONFIDE_API_KEY")
        if (origin := request.headers.get("origin")) and origin.partition("://")[2] != request.headers.get("host"):
            return error_response(403, "requests from another site's pages are refused")
        if self._key and not secrets.compare_digest(_offered_key(request), self._key.encode()):
            refusal = error_response(401, "the API key is missing or wrong", code="invalid_api_key")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="Confide"'  # makes a browser ask for it
            return refusal
        return None


def _offered_key(request: HTTPConnection) -> bytes:
    """A bearer token, or a browser's password."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode()
