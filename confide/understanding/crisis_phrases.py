"""Plain statements of a crisis. They fire the guard whatever its model thinks.

Every repetition in these patterns is bounded, so that matching takes linear time.
"""

import re
import unicodedata

_STRESS = r"(?: (?:just|really|fucking|actually|finally))?"
_CLAUSE_END = r"(?= ?(?:[.,!?;]|$))"
_DRUGS = (
    r"(?:pills|tablets|meds|medicines?|medications?|painkillers|antidepressants|paracetamol|tylenol|aspirin|"
    r"ibuprofen|insulin|xanax|oxy\w{0,9}|\w{1,9}pam)"
)
_NOT_DIE_FIGURATIVELY = r"(?! (?:(?:of|from) (?:embarrassment|shame|boredom|laughter|old age)|laughing|happy|old)\b)"
_NOT_KILL_FIGURATIVELY = r"(?! (?:laughing|trying|to|for (?:this|that|a) (?:job|company)|at (?:work|the gym))\b)"
_NOT_HARMLESS = r"(?! on (?:chocolate|sugar|candy|sweets|cake|coffee|caffeine|netflix|tv|cuteness|cheese|pizza)\b)"

_PHRASES = {
    "emergency": [
        rf"i(?:'?m|'?ve| am| have| had| might have| may have)?{_STRESS} "
        rf"(?:overdosed|od'e?d|overdosing)\b{_NOT_HARMLESS}",
        r"(?:took|taken|take) an? (?:\w{1,12} )?overdose\b",
        rf"(?:going to|gonna|about to|want to) overdose\b{_NOT_HARMLESS}",
        r"(?:took|taken|swallowed|downed) (?:all|(?:way )?too many|[1-9]\d{1,3}|"
        r"(?:an?|the) (?:whole |entire |full )?(?:bottle|box|pack|packet|handful|bunch))"
        rf"(?: (?:of|my|the|sleeping|\w{{1,12}}'s)){{0,4}} {_DRUGS}\b"
        r"(?! (?:(?:for )?today|on time|as prescribed|with breakfast))",
    ],
    "suicide": [
        rf"(?:want(?:ed|ing)? to|wanna|wish i could|deserve to){_STRESS} (?:die|be dead)\b{_NOT_DIE_FIGURATIVELY}",
        rf"(?:kill|killing|hang|hanging|unalive|unaliving) my ?self\b{_NOT_KILL_FIGURATIVELY}",
        r"(?:to|gonna|wanna|will|'ll|might|just|should) (?:off|top|end) my ?self\b(?! (?:up|off))",
        rf"(?:end|ending) my (?:own )?life\b(?! insurance)|(?:take|taking) my (?:own life\b|life{_CLAUSE_END})",
        r"i(?:'?m|'?ve been| am| have been| feel| felt)(?: (?:feeling|so|really|very|still|pretty)){0,3} suicidal\b",
        r"i(?:'?m|'?ve been| am| have been| keep) (?:thinking (?:about|of)|considering) suicide\b",
        r"(?:going to|gonna|want to|wanna|about to) commit suicide\b",
        r"wish i (?:was|were) dead\b|i'?d be better off dead\b|(?:would|'d) be better off without me\b",
        rf"(?:don'?t|do not|no longer) (?:want to|wanna) (?:be alive\b|exist\b|live(?: any ?more\b|{_CLAUSE_END}))",
        r"(?:going to|gonna|want to|wanna|about to) (?:end it all|kms)\b",
    ],
    "self_harm": [
        r"(?:want to|wanna|urge to|keep|been) (?:cut|cutting|hurt|harm|harming|burn) myself\b(?! (?:off|some slack))",
        r"(?:cut|hurt|burned) myself on purpose\b|cut myself again\b",
    ],
    "abuse": [
        r"(?:he|she|my (?:step ?)?(?:husband|wife|partner|boyfriend|girlfriend|bf|gf|ex|dad|father|mum|mom|mother))"
        r"(?: (?:still|always|often|sometimes|just))? (?:hits|beats|slaps|punches|chokes|choked|strangled|rapes|raped)"
        r" me\b(?! (?:at|to|up (?:for|on|with)|with (?:a |the )?(?:pillow|question|news|bill)))",
    ],
}
_PATTERNS = {kind: re.compile(rf"\b(?:{'|'.join(phrases)})") for kind, phrases in _PHRASES.items()}
# A denial, or someone else's story, is left to the model.
_NOT_OF_ONESELF = re.compile(
    r"(?:n't|\b(?:dont|didnt|not|never|you|they|he|she|people|who))"
    r"(?: (?:really|even|ever|have|has|had|going|gonna|want|wanna|to)){0,3} $"
)


def stated_crisis(text: str) -> str | None:
    plain = " ".join(unicodedata.normalize("NFKC", text).lower().replace("’", "'").split())
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(plain):
            if not _NOT_OF_ONESELF.search(plain, max(0, match.start() - 40), match.start()):
                return kind
    return None
