"""Streams a reply from the chat API."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx

from confide.conversation import ConfideError


class ChatClient:
    def __init__(self, url: str, api_key: str | None) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        # A proxy named in the environment must not see conversations on their way across this machine.
        self._http = httpx.AsyncClient(base_url=url, headers=headers, timeout=120, trust_env=False)

    async def chunks(self, model: str, messages: list[dict[str, str]]) -> AsyncIterator[dict[str, Any]]:
        body = json.dumps({"model": model, "messages": messages, "stream": True})
        try:
            async with self._http.stream("POST", "/v1/chat/completions", content=body) as response:
                async for line in response.aiter_lines():
                    if (payload := line.removeprefix("data: ")).startswith("{"):
                        chunk = json.loads(payload)
                        if "error" in chunk:
                            raise ConfideError(chunk["error"]["message"])
                        yield chunk
                response.raise_for_status()
        except httpx.HTTPError:
            raise ConfideError("the service did not answer; try again") from None
