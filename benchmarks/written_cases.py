"""The model-written cases in `cases/`, which nothing is trained on, and a way to get replies to many at once."""

import argparse
import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from pathlib import Path
from typing import Any

from tqdm.asyncio import tqdm

from confide.conversation import Chat, Event, Reply, collect
from confide.corpora.files import alternate, read_json_lines

Case = dict[str, Any]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bundle")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    return parser


def read_cases(name: str, split: str) -> list[Case]:
    return [
        each for each in read_json_lines(Path(__file__).with_name("cases") / f"{name}.jsonl") if each["split"] == split
    ]


def chat_of(case: Case) -> Chat:
    return Chat(alternate(case["turns"]), case.get("persona", ""))


def replies_to(chats: Sequence[Chat], respond: Callable[[Chat], AsyncGenerator[Event, None]]) -> list[Reply]:
    async def every_reply() -> list[Reply]:
        return list(await tqdm.gather(*(collect(respond(chat)) for chat in chats), desc="Replying", mininterval=10))

    return asyncio.run(every_reply())
