"""A client of an OpenAI-compatible server."""

import json
import os
import time
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import httpx

from confide.conversation import ConfideError, Finish

AT_ONCE = 8
RETRY_SECONDS = (0.5, 2, 8, 20)
TIMEOUT = httpx.Timeout(300, connect=10)


@dataclass(frozen=True)
class ChatServer:
    url: str
    model: str
    key: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, address: str) -> "ChatServer":
        """`URL#model=NAME&key=VARIABLE`. A key goes only to the server whose address names its variable."""
        base, _, fragment = address.partition("#")
        options = dict(parse_qsl(fragment))
        try:
            url = httpx.URL(base.rstrip("/").removesuffix("/chat/completions"))
        except httpx.InvalidURL:
            url = httpx.URL()
        if (
            url.scheme not in ("http", "https")
            or not url.host
            or options.keys() - {"model", "key"}
            or (fragment and not options)
        ):
            raise ConfideError("a server's address has the form http://HOST:PORT/v1#model=NAME&key=VARIABLE")
        if "key" in options and not os.environ.get(options["key"]):
            raise ConfideError("key= must name an environment variable that holds the key, and that one is not set")
        key = os.environ[options["key"]].strip() if "key" in options else None
        server = cls(str(url.copy_with(path=url.path.rstrip("/") or "/v1")), options.get("model", ""), key)
        return server if server.model else replace(server, model=server._first_model())

    @property
    def shown(self) -> str:
        """Without a password or a query, either of which may be secret."""
        return str(httpx.URL(self.url).copy_with(username=None, password=None, userinfo=b"", query=None))

    def describe(self) -> dict[str, str]:
        return {"url": self.shown, "model": self.model}

    def complete(self, requests: Sequence[tuple[str, dict[str, Any]]]) -> list[dict[str, Any]]:
        """Each request comes with what to call it in an error."""
        threads = ThreadPoolExecutor(AT_ONCE)
        try:
            with self._client() as client:
                return list(threads.map(partial(self._completion, client), *zip(*requests, strict=True)))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    async def stream(
        self, http: httpx.AsyncClient, request: dict[str, Any], uncounted: int = 0
    ) -> AsyncGenerator[str | Finish, None]:
        """A stream that breaks off has no finish. `uncounted` is the reply's tokens if the server does not say."""
        body = {"model": self.model, "stream": True, "stream_options": {"include_usage": True}} | request
        reason, usage = None, dict[str, int]()
        async with http.stream("POST", "chat/completions", content=json.dumps(body)) as response:
            async for line in response.raise_for_status().aiter_lines():
                if (payload := line.removeprefix("data:").strip()).startswith("{"):
                    usage = (chunk := json.loads(payload)).get("usage") or usage
                    for choice in chunk.get("choices", ()):
                        reason = choice.get("finish_reason") or reason
                        if text := choice.get("delta", {}).get("content"):
                            yield text
        if reason:
            counts = usage.get("prompt_tokens", 0), usage.get("completion_tokens", uncounted)
            yield Finish("length" if reason == "length" else "stop", *counts)

    def _completion(self, client: httpx.Client, about: str, request: dict[str, Any]) -> dict[str, Any]:
        problem = ""
        for wait in (0, *RETRY_SECONDS):
            time.sleep(wait)
            try:
                response = client.post("chat/completions", content=json.dumps({"model": self.model} | request))
            except httpx.TransportError as error:
                problem = str(error) or type(error).__name__
                continue
            if response.is_success:
                try:
                    answer_of(completion := response.json())
                except (ValueError, LookupError, TypeError, AttributeError):
                    problem = "its answer is not a chat completion"
                    break
                return dict(completion)
            problem = f"status {response.status_code}: {response.text[:200]}"
            if not (response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS):
                break
        raise ConfideError(f"{self.shown} failed on {about}: {problem}")

    def _first_model(self) -> str:
        try:
            with self._client() as client:
                response = client.get("models", timeout=10)
            problem = f"status {response.status_code}"
            return str(response.json()["data"][0]["id"])
        except httpx.TransportError as error:
            raise ConfideError(f"cannot reach {self.shown}: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise ConfideError(f"{self.shown} lists no model ({problem}); add #model=NAME&key=VARIABLE") from None

    def _client(self) -> httpx.Client:
        return httpx.Client(**self.client_settings())

    def client_settings(self) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        # A proxy named in the environment must not see conversations on their way across this machine.
        local = httpx.URL(self.url).host in ("localhost", "127.0.0.1", "::1")
        return {"base_url": self.url, "headers": headers, "timeout": TIMEOUT, "trust_env": not local}


def key_variable(address: str) -> str:
    return dict(parse_qsl(address.partition("#")[2])).get("key", "")


def answer_of(completion: dict[str, Any]) -> str:
    return str(completion["choices"][0]["message"]["content"] or "").strip()
