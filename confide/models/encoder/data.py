"""What each of the encoder's jobs learns from."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from confide.conversation import ConfideError, Conversation, Exchange, Message, Split
from confide.corpora import model_written, read_corpus
from confide.corpora.model_written import admits_ignorance

EMPATHY = "empathetic-dialogues"
WRITTEN = ("model-written", "model-written-facts", "model-written-short")
CHAT_CORPORA = ("personachat", "blended-skill-talk", "topical-chat", *WRITTEN)
CORPORA = (EMPATHY, "wizard-of-wikipedia", "dailydialog", "newsgroups", *CHAT_CORPORA)
WRITTEN_REPEATS = 12
TOPIC_WORDS = 30  # about the length of a chat message
_ASKS = re.compile(r"\b(what|who|when|where|which|why|how)\b[^.!?]*\?|\btell me (more )?about\b", re.IGNORECASE)
_ABOUT_THE_LISTENER = re.compile(r"(?<!can )\b(you(?! know)|your|u)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Example:
    context: tuple[Message, ...]
    reply: str | None = None
    knowledge: str | None = None
    emotion: str | None = None
    topic: str | None = None
    gate: str | None = None  # "open" or "shut"


@dataclass(frozen=True)
class Sources:
    """A corpus that is not named gives nothing. The labels of a user's own file replace the public ones."""

    corpora: Sequence[str] = CORPORA
    own: str | None = None

    def empathy(self, split: Split) -> list[Example]:
        names = [self.own] if self.own else [EMPATHY] if EMPATHY in self.corpora else WRITTEN
        labelled = self._emotion_corpus() in names
        return [
            Example(each.context, each.reply.text, emotion=each.conversation.emotion if labelled else None)
            for each in self._exchanges(names, split)
        ]

    def feelings(self, split: Split) -> list[Example]:
        """A conversation's own summary says more of its emotion than its first turn does."""
        return [
            Example((Message("user", each.situation),) if each.situation else each.messages[:1], emotion=each.emotion)
            for each in self._read(self._emotion_corpus(), split)
            if each.emotion and each.messages
        ]

    def chat(self, split: Split) -> list[Example]:
        exchanges = self._exchanges(CHAT_CORPORA, split)
        return [Example(each.context[-2:], each.reply.text) for each in exchanges if len(each.context) <= 5]

    def knowledge(self, split: Split) -> list[Example]:
        exchanges = self._exchanges(["wizard-of-wikipedia", *WRITTEN], split)
        grounded = (each for each in exchanges if each.reply.knowledge and not admits_ignorance(each.reply.text))
        return [Example(each.context[-3:], knowledge=each.reply.knowledge) for each in grounded]

    def topic(self, split: Split) -> list[Example]:
        """Newsgroups cover hobbies and debates; DailyDialog adds work, school, money and relationships."""
        if self.own and any(each.topic for each in read_corpus(self.own, "train")):
            own = self._exchanges([self.own], split)
            return [Example(each.context, topic=each.conversation.topic) for each in own if each.conversation.topic]
        posts = [
            Example((Message("user", " ".join(post.messages[0].text.split()[:TOPIC_WORDS])),), topic=post.topic)
            for post in self._read("newsgroups", split)
            if post.messages[0].text
        ]
        dialogues = [Example(each.messages[:3], topic=each.topic) for each in self._read("dailydialog", split)]
        # Neither corpus sounds like someone confiding, so the few messages that do count several times.
        written = [Example((Message("user", text),), topic=name) for text, name in model_written.topic_examples(split)]
        return (
            posts + [each for each in dialogues if each.topic] + written * (WRITTEN_REPEATS if split == "train" else 1)
        )

    def gate(self, split: Split) -> list[Example]:
        """Of Wizard of Wikipedia only questions count: most of its turns are personal remarks like any other."""
        rng, written = random.Random(0), self._exchanges(WRITTEN, split)
        personal = self._exchanges([EMPATHY], split)
        wanted = [each.context for each in self._exchanges(["wizard-of-wikipedia"], split) if _asks_for_a_fact(each)]
        unwanted = [each.context for each in rng.sample(personal, min(len(personal), 2000))]
        for each in written:
            (unwanted if each.reply.knowledge is None else wanted).append(each.context)
        for text, wants_knowledge in model_written.gate_examples(split):
            # Alone, and in the middle of someone's story: the newest message decides.
            story, message = rng.choice(personal or written), Message("user", text)
            (wanted if wants_knowledge else unwanted).extend([(message,), (story.context[-1], story.reply, message)])
        return [Example(each, gate="open") for each in wanted] + [Example(each, gate="shut") for each in unwanted]

    def _emotion_corpus(self) -> str:
        if self.own and any(each.emotion for each in read_corpus(self.own, "train")):
            return self.own
        for name in (EMPATHY, "goemotions"):
            if name in self.corpora:
                return name
        raise ConfideError(f"there are no emotion labels: give your own, or name {EMPATHY} or goemotions in public")

    def _read(self, name: str, split: Split) -> Sequence[Conversation]:
        return read_corpus(name, split) if name in (*self.corpora, *WRITTEN, self.own) else ()

    def _exchanges(self, names: Sequence[str], split: Split) -> list[Exchange]:
        return [exchange for name in names for each in self._read(name, split) for exchange in each.exchanges()]


def _asks_for_a_fact(exchange: Exchange) -> bool:
    question = _ASKS.search(exchange.context[-1].text)
    return bool(exchange.reply.knowledge and question and not _ABOUT_THE_LISTENER.search(question.group()))
