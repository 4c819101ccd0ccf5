"""Refuses at once what could only wait in a growing queue."""

import math
import time
from dataclasses import dataclass, field

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from deployments import metrics
from deployments.errors import error_response


@dataclass
class Door:
    capacity: float = math.inf  # requests at once
    per_minute: float = 1e12
    draining: bool = False
    inside: int = 0
    _used: float = 0.0  # of a minute's allowance
    _refilled: float = field(default_factory=time.monotonic)

    def refusal(self) -> Response | None:
        now = time.monotonic()
        self._used, self._refilled = max(0.0, self._used - (now - self._refilled) * self.per_minute / 60), now
        if self.draining:
            return error_response(503, "the service is stopping; try again")
        if self.inside >= self.capacity:
            return error_response(429, "the service is at capacity; try again", code="overloaded")
        if self._used + 1 > self.per_minute:
            message = f"the limit is {self.per_minute:g} requests a minute"
            return error_response(429, message, code="rate_limit_exceeded", wait=math.ceil(60 / self.per_minute))
        self._used += 1
        return None


class Admission:
    def __init__(self, app: ASGIApp, door: Door) -> None:
        self._app, self._door = app, door
        metrics.IN_FLIGHT.set_function(lambda: door.inside)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                metrics.RESPONSES.labels(message["status"]).inc()
            await send(message)

        if refusal := self._door.refusal():
            return await refusal(scope, receive, send_counted)
        self._door.inside += 1
        try:
            return await self._app(scope, receive, send_counted)
        finally:
            self._door.inside -= 1
