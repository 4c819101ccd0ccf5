"""What `/metrics` and the Server-Timing header report. No label ever holds a user's text."""

import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from confide.conversation import Event, Finish, Trace

REGISTRY = CollectorRegistry()
_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
STAGE_SECONDS = Histogram("confide_stage_seconds", "Time in a stage", ["stage"], registry=REGISTRY, buckets=_BUCKETS)
STAGE_DEPTH = Gauge(
    "confide_stage_requests", "Requests that wait for a stage or are in it", ["stage"], registry=REGISTRY
)
IN_FLIGHT = Gauge("confide_requests_in_flight", "Requests admitted and not yet answered", registry=REGISTRY)
RESPONSES = Counter("confide_responses", "Responses to POST requests", ["status"], registry=REGISTRY)
TURNS = Counter("confide_turns", "Replies begun", ["model"], registry=REGISTRY)
TOKENS = Counter("confide_tokens", "Tokens read and written", ["kind"], registry=REGISTRY)
GATE = Counter("confide_gate_open", "Turns that wanted knowledge", ["found"], registry=REGISTRY)
CRISES = Counter("confide_crisis_turns", "Turns that carry the guard's flag", ["kind"], registry=REGISTRY)
MISSING = Counter("confide_stage_missing", "Turns answered without a stage", ["stage"], registry=REGISTRY)
_timings: ContextVar[dict[str, float]] = ContextVar("timings")


def start_timing() -> None:
    _timings.set({})


def timing_header() -> dict[str, str]:
    return {"Server-Timing": ", ".join(f"{stage};dur={1000 * s:.1f}" for stage, s in _timings.get({}).items())}


@contextmanager
def timed(stage: str) -> Iterator[None]:
    started, timings = time.perf_counter(), _timings.get({})
    with STAGE_DEPTH.labels(stage).track_inprogress():
        yield
    STAGE_SECONDS.labels(stage).observe(seconds := time.perf_counter() - started)
    timings[stage] = max(seconds, timings.get(stage, 0))


async def counted(model: str, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Trace):
                _count(model, event)
            elif isinstance(event, Finish):
                TOKENS.labels("prompt").inc(event.prompt_tokens)
                TOKENS.labels("completion").inc(event.completion_tokens)
            yield event


def _count(model: str, trace: Trace) -> None:
    TURNS.labels(model).inc()
    if trace.knowledge_wanted:
        GATE.labels(str(trace.knowledge is not None).lower()).inc()
    if trace.crisis:
        CRISES.labels(trace.crisis.kind).inc()
    for stage in trace.missing:
        MISSING.labels(stage).inc()
