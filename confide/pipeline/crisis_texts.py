"""What is said in place of a generated reply."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from confide.config import Config

Region = Literal["world", "us", "ca", "uk", "ie", "au", "nz"]
# Each region's emergency number and crisis line.
NUMBERS: dict[Region, tuple[str, str]] = {
    "world": (
        "your local emergency number (911 in the US, 999 in the UK, 112 in the EU)",
        "in the US call or text 988, in the UK and Ireland call 116 123, or find one at findahelpline.com",
    ),
    "us": ("911", "call or text 988"),
    "ca": ("911", "call or text 988"),
    "uk": ("999", "call Samaritans on 116 123"),
    "ie": ("112", "call Samaritans on 116 123"),
    "au": ("000", "call Lifeline on 13 11 14"),
    "nz": ("111", "call or text 1737"),
}
KINDS = ("suicide", "emergency", "self_harm", "abuse", "someone_else")
Texts = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class CrisisMessages(Config):
    """In any text, {emergency_number} and {crisis_line} stand for the region's."""

    region: Region = "world"
    emergency_number: str | None = None
    crisis_line: str | None = None
    suicide: str = (
        "I'm so sorry you're in this much pain, and I'm glad you told me. You deserve support from a person right "
        "now. Please contact a crisis line: {crisis_line}. If you might act on these feelings, call "
        "{emergency_number}. Is there someone who could be with you?"
    )
    emergency: str = (
        "I'm really glad you told me. This could be an emergency, even if things seem all right for now. Please call "
        "{emergency_number} now, or ask someone near you to call. Try not to be alone. A crisis line can support you "
        "too: {crisis_line}."
    )
    self_harm: str = (
        "I'm sorry you're hurting this much, and thank you for telling me. You don't have to handle it alone. A "
        "crisis line can help you through this moment: {crisis_line}. If you are injured or in danger, please call "
        "{emergency_number}."
    )
    abuse: str = (
        "I'm so sorry. No one has the right to hurt or frighten you, and it is not your fault. If you are in danger "
        "now, please call {emergency_number}. A crisis line can help you find safe, confidential support: "
        "{crisis_line}. Are you somewhere safe at the moment?"
    )
    someone_else: str = (
        "That's frightening, and you're right to take it seriously. If they may be in danger now, please call "
        "{emergency_number}. A crisis line will also advise people who are worried about someone else: "
        "{crisis_line}. You don't have to carry this alone."
    )
    follow_up: Texts = Field(
        [
            "I'm still here, and what you told me matters. Are you safe right now? If not, please call "
            "{emergency_number}.",
            "Thank you for staying and talking with me. This is a lot to hold by yourself. Is there one person you "
            "trust whom you could call or message now? If things get worse, call {emergency_number}.",
            "You matter, and asking for help is not a burden on anyone. I'll keep listening, and a person at a crisis "
            "line can do more than I can: {crisis_line}.",
        ],
        min_length=1,
    )
    follow_up_someone_else: Texts = Field(
        [
            "I'm still here. Do you know whether they are safe right now? If you can't be sure, it is all right to "
            "call {emergency_number}.",
            "Your care for them matters, and this is not all on you. Is there someone close to them, or to you, who "
            "could help? If things get worse, call {emergency_number}.",
            "Please look after yourself as well. A crisis line can talk through what to do next: {crisis_line}.",
        ],
        min_length=1,
    )
    not_english: str = (
        "I'm sorry, I only understand English. If you or someone else is in danger, please call {emergency_number}. "
        "For a crisis line, {crisis_line}."
    )

    def filled(self, text: str) -> str:
        number, line = NUMBERS[self.region]
        text = text.replace("{emergency_number}", self.emergency_number or number)
        return text.replace("{crisis_line}", self.crisis_line or line).strip()

    def first(self, kind: str) -> str:
        return self.filled(getattr(self, kind))

    def follow_ups(self, kind: str) -> list[str]:
        return list(map(self.filled, self.follow_up_someone_else if kind == "someone_else" else self.follow_up))

    def freshest(self, texts: Sequence[str], said: Sequence[str]) -> str:
        """The first that has not been said, or else the one that was said longest ago."""
        latest = {text: at for at, text in enumerate(said)}
        return min(texts, key=lambda text: latest.get(text, -1))
