"""An answer's claims, found without a model. What may assert something is kept: a claim left out is never checked."""

import re
from collections.abc import Iterator

SUPPORTED = 0.4
"""The least probability of entailment at which a claim counts as supported."""

_FRAGMENT_WORDS = 8
_SHORTENED = "".join(
    rf"(?<!\b{word}\.)" for word in (r"[A-Za-z]\.[A-Za-z]", "Mr", "Mrs", "Ms", "Dr", "St", "vs", "approx", "Inc")
)
_BREAK = re.compile(rf"(?:(?<=[.!?]){_SHORTENED}|(?<=[.!?][\"'\u201d)]))\s+(?=[^\sa-z])|(?<=[\u3002\uff01\uff1f])")
_MARKER = re.compile(r"^\s*(?:(?:[-*+>]|#{1,6}|\d{1,2}[.)]|step \d+[:.])(?:\s+|$)|\u2022\s*)+", re.I)
_HEADING = re.compile(r"\s*#{1,6} .*")
_TITLE = re.compile(r"[^\W\d]+(?: [^\W\d]+)?:?")

_SOURCE = (
    r"(?:the |these |my |our )?(?:(?:given|provided|available|retrieved|above|three) ){0,2}"
    r"(?:passages?|documents?|context|sources?|information|text)"
    r"(?: \d+(?:(?:, and |, | and | & )(?:passage )?\d+){0,9})?(?: (?:provided|given|above))?"
)
_FROM = rf"(?:based on|according to|as (?:stated|mentioned|described) in) {_SOURCE}(?: in {_SOURCE})?"
_CITATION = re.compile(rf"[(\[] ?(?:{_FROM}|(?:see |from |ref: )?{_SOURCE})[)\]]|\[\d+\]|, {_FROM}(?=[.,])", re.I)
_OPENING = re.compile(
    r"^(?:(?:sure|certainly|of course|hello|hi|however|but|therefore|additionally|also|overall|unfortunately|finally"
    rf"|in (?:summary|conclusion|addition)|(?:I'm |I am )?sorry|I apologi[sz]e|answer|note|thus"
    rf"|{_FROM}|{_SOURCE})[,:!] |but "
    rf"|(?:please note|it(?: i|')s (?:important to note|worth noting)) that "
    r"|we (?:can )?(?:see|know|understand|conclude|infer) that |it (?:seems|appears) that "
    rf"|{_SOURCE} (?:also )?(?:states?|says?|mentions?|suggests?|notes?|explains?|indicates?) that )+",
    re.I,
)
_EMPTY = re.compile(
    r"(?:sure(?: thing)?|certainly|of course|hello|hi(?: there)?|ok(?:ay)?|thanks?(?: you)?(?: for asking)?"
    r"|(?:good|great) question|you(?:'re| are) welcome|(?:I'm |I am )?sorry|(?:I )?hope (?:this|that) helps"
    rf"|(?:I'd be |I'm )?(?:happy|glad) to help|good luck|enjoy|answer|{_FROM}|{_SOURCE})\W*"
    r"|(?:please )?(?:let me know|feel free to ask)\b.*"
    r"|(?:how|what|which|when|where|who|why|is|are|do|does|can|could|would|will|shall|should|may)\b.*\?"
    r"|(?:here(?:'s| is| are)\b|.*\b(?:follow(?:ing)?|these) steps\b|the (?:steps\b|answer (?:to|is(?=:))))[^\d]*:",
    re.I,
)
_DECLINING = re.compile(
    r"(?:(?:I(?: am|'m)|it is) )?(?:unable|not able|not possible) to (?:answer|find|provide|determine|say|give)\b"
    r"|I (?:do not|don't|cannot|can't|could not|couldn't) (?:know|find|answer|say|tell|determine|provide"
    r"|have (?:\w+ ){0,2}(?:information|details))\b"
    rf"|{_SOURCE} (?:do(?:es)? not|don't|doesn't) (?:\w+ly )?(?:provide|mention|contain|say|specify|give|include)\b"
    rf"|none of {_SOURCE} (?:\w+ly )?(?:provide|mention|say|state|specif)"
    rf"|[^,\d]{{0,80}} (?:is|are) not (?:\w+ly )?(?:stated|mentioned|provided|specified) in {_SOURCE}"
    r"|there is no (?:\w+ )?(?:information|mention)\b",
    re.I,
)
_TURN = re.compile(
    r"(?:[;:] | [-\u2013] | ?\u2014 ?|,? (?=but |however\b)"
    r"|,? (?:although|though|because|since) |, (?:so|and|as|yet) )",
    re.I,
)
_HIDDEN_FACT = re.compile(
    r"\b(?:as an? |you(?:'re| are)(?! welcome)\b|your (?:\d|\w+ (?:is|are)\b)|you know that )", re.I
)
_REFERS_BACK = re.compile(r"(?:it|its|they|them|their|he|she|his|her|this|these|those|such|then|otherwise)\b", re.I)


def sentences_of(text: str) -> list[str]:
    """Each sentence and list item, without its Markdown marks."""
    lines = (" ".join(_MARKER.sub("", line).replace("**", "").split()) for line in text.splitlines())
    return [part for line in lines for part in _BREAK.split(line) if any(map(str.isalnum, part))]


def self_contained_statements(passage: str) -> Iterator[str]:
    """Whole statements in prose. A list item, what follows "Myths:" and what opens with "It" need their context."""
    before = "."
    for line in passage.replace("\u2019", "'").splitlines():
        for position, sentence in enumerate(sentences_of(line)):
            # A line may begin in the middle of a sentence that was wrapped.
            whole = sentence.endswith(".") and (position > 0 or not sentence[0].islower()) and not before.endswith(",")
            if whole and not _MARKER.match(line) and not _REFERS_BACK.match(sentence):
                yield sentence
            if sentence.endswith(":"):
                return
            before = sentence


def claims_of(answer: str) -> list[str]:
    """Sentences and list items, once each, less courtesies, questions, citations and "I don't know"."""
    claims: dict[str, None] = {}
    lead = ""
    for line in answer.replace("\u2019", "'").splitlines():
        found = [claim for claim in map(_asserted, sentences_of(line)) if any(map(str.isalnum, claim))]
        if found and (found[-1].endswith(":") or _HEADING.fullmatch(line)):
            lead = found[-1]
        elif line.strip() and not _MARKER.match(line):
            lead = ""
        elif found and lead and len(found[0].split()) <= _FRAGMENT_WORDS:
            # "Dental care" asserts one thing under "Covered:" and another under "Not covered:".
            claims.pop(lead, None)
            found[0] = f"{lead.removesuffix(':')}: {found[0]}"
        if not (_HEADING.fullmatch(line) and _TITLE.fullmatch(" ".join(found))):
            claims.update(dict.fromkeys(found))
    return list(claims)


def _asserted(sentence: str) -> str:
    rest = re.sub(r" (?=[.,:](?: |$))", "", " ".join(_CITATION.sub("", sentence).split()))
    while True:
        rest = _OPENING.sub("", rest)
        if not (_EMPTY.fullmatch(rest) or _DECLINING.match(rest)):
            return rest
        # "I don't know, but you get ten days" still asserts its second half.
        first, *after = _TURN.split(rest, maxsplit=1)
        if _HIDDEN_FACT.search(first):
            return rest
        if not after:
            return ""
        rest = after[0]
