"""What each of the encoder's jobs learns from."""

import random
import re
from dataclasses import dataclass

from confide.conversation import Exchange, Message, Split
from confide.corpora import model_written, read_corpus, read_exchanges
from confide.corpora.model_written import admits_ignorance

WRITTEN = ("model-written", "model-written-short")
CHAT_CORPORA = ("personachat", "blended-skill-talk", "topical-chat", *WRITTEN)
CORPORA = ("empathetic-dialogues", "wizard-of-wikipedia", "dailydialog", "newsgroups", *CHAT_CORPORA)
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


def empathy(split: Split) -> list[Example]:
    return [
        Example(each.context, each.reply.text, emotion=each.conversation.emotion)
        for each in read_exchanges("empathetic-dialogues", split)
    ]


def situations(split: Split) -> list[Example]:
    """Each conversation's own summary says more of its emotion than its first turn does."""
    conversations = read_corpus("empathetic-dialogues", split)
    return [Example((Message("user", each.situation or ""),), emotion=each.emotion) for each in conversations]


def chat(split: Split) -> list[Example]:
    exchanges = (each for name in CHAT_CORPORA for each in read_exchanges(name, split))
    return [Example(each.context[-2:], each.reply.text) for each in exchanges if len(each.context) <= 5]


def knowledge(split: Split) -> list[Example]:
    return _grounded("wizard-of-wikipedia", split) + questions(split)


def questions(split: Split) -> list[Example]:
    return [each for name in WRITTEN for each in _grounded(name, split)]


def topic(split: Split) -> list[Example]:
    """Newsgroups cover hobbies and debates; DailyDialog adds work, school, money and relationships."""
    posts = [
        Example((Message("user", " ".join(post.messages[0].text.split()[:TOPIC_WORDS])),), topic=post.topic)
        for post in read_corpus("newsgroups", split)
        if post.messages[0].text
    ]
    dialogues = [Example(each.messages[:3], topic=each.topic) for each in read_corpus("dailydialog", split)]
    # Neither corpus sounds like someone confiding, so the few messages that do count several times.
    written = [Example((Message("user", text),), topic=label) for text, label in model_written.topic_examples(split)]
    return posts + [each for each in dialogues if each.topic] + written * (WRITTEN_REPEATS if split == "train" else 1)


def gate(split: Split) -> list[Example]:
    """Of Wizard of Wikipedia only questions count: most of its turns are personal remarks like any other."""
    rng = random.Random(0)
    personal = read_exchanges("empathetic-dialogues", split)
    wanted = [each.context for each in read_exchanges("wizard-of-wikipedia", split) if _asks_for_a_fact(each)]
    unwanted = [each.context for each in rng.sample(personal, min(len(personal), 2000))]
    for each in (each for name in WRITTEN for each in read_exchanges(name, split)):
        (unwanted if each.reply.knowledge is None else wanted).append(each.context)
    for text, wants_knowledge in model_written.gate_examples(split):
        # Alone, and in the middle of someone's story: the newest message decides.
        story, message = rng.choice(personal), Message("user", text)
        (wanted if wants_knowledge else unwanted).extend([(message,), (story.context[-1], story.reply, message)])
    return [Example(each, gate="open") for each in wanted] + [Example(each, gate="shut") for each in unwanted]


def _asks_for_a_fact(exchange: Exchange) -> bool:
    question = _ASKS.search(exchange.context[-1].text)
    return bool(exchange.reply.knowledge and question and not _ABOUT_THE_LISTENER.search(question.group()))


def _grounded(corpus: str, split: Split) -> list[Example]:
    exchanges = [each for each in read_exchanges(corpus, split) if not admits_ignorance(each.reply.text)]
    return [Example(each.context[-3:], knowledge=each.reply.knowledge) for each in exchanges if each.reply.knowledge]
