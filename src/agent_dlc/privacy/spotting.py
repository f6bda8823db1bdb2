"""Detecting e-mail addresses, phone numbers and card numbers.

Some formats are unambiguous. Others, such as ten bare digits, may also be an order number, so the nearest word before
them that names a kind of number decides.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import regex

Kind = Literal["email", "phone", "card", "other"]

# Scripts that are written without spaces would swallow the sentence around an address.
_LETTER = r"\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]"
_GAP = r"(?:\h?[.\p{Pd}]\h?|\h{1,2})"
_MORE = rf"(?:\)?(?:{_GAP}|\h?/\h?)?\(?\d)"
_AMERICAN = rf"\(?\d{{3}}\)?{_GAP}?\d{{3}}{_GAP}?\d{{4}}"
_SHAPES = regex.compile(
    rf"""
    (?<other> \\[nrt] )
  | (?: (?<![{_LETTER}]) | (?<=\\[nrt]) )
    (?<email> [{_LETTER}] [[{_LETTER}].+'%-]{{0,63}} (?:@|%40) (?:[[{_LETTER}]-]{{1,63}}+\.){{1,8}}
              \p{{L}}[{_LETTER}]+ )
  | (?=[\d+(]) (?: (?<![\dA-Za-z]|\d[.-]) | (?<=\\[nrt]) | (?=[+(]) | (?<=(?i:tel|phone|card)) )
    (?: (?<other> \p{{AHex}}{{8}}(?:-\p{{AHex}}{{4}}){{3}}-\p{{AHex}}{{12}} | \d{{1,3}}(?:\.\d{{1,3}}){{3}}
                | (?:19|20)\d\d[./-][01]?\d[./-][0-3]?\d | [0-3]?\d[./-][0-3]?\d[./-](?:19|20)?\d\d )
      | (?<card> \d{{4}}(?:{_GAP}\d{{4}}){{3}}
               | 3\d{{3}}{_GAP}(?:\d{{6}}{_GAP}\d{{4,5}} | \d{{4}}{_GAP}\d{{4}}{_GAP}\d{{3}}) )
      | (?<phone> \+\h?1{_GAP}?{_AMERICAN} | \(?\+\h?[1-9]{_MORE}{{7,14}} | (?:1{_GAP}?)?(?=\(\d{{3}}\)){_AMERICAN} )
      | (?<long> (?!00)\d{{13,19}} )
      | (?<likely> (?:1{_GAP})?\d{{3}}{_GAP}\d{{3}}{_GAP}\d{{4}} | 1?(?=[2-9]){_AMERICAN}
                 | 00\h?[1-9]{_MORE}{{8,13}} | \(?0[1-9]{_MORE}{{7,10}}
                 | \(\d{{2,4}}\)(?:{_GAP}?\d){{7,9}} | [2-9]\d\d\p{{Pd}}\d\d(?!00)\d\d
                 | (?!\d{{5}}-\d{{4}}\b)(?=\d{{2,5}}[\h\p{{Pd}}]\d\d)\d(?:[\h\p{{Pd}}]?\d){{8,10}} )
      | (?<possible> \d{_MORE}{{6,18}} )
    ) (?! \d | (?!(?i:x|ext))[A-Za-z] | [.:-]\d )
    """,
    regex.VERBOSE | regex.V1,
)
_GROUPS = ("other", "email", "card", "phone", "long", "likely", "possible")

# Searched backwards, so the nearest word wins.
_NAMES = regex.compile(
    r"""
    (?: (?<![a-z]) | (?-i:(?<=[a-z])(?=[A-Z])) )
    (?: (?<phone> (?:tele|cell)?phones? | t[eé]l(?:[eé](?:fono?|fone|phone))? | mobile? | cell | fax | whatsapp | sms
                | msisdn | call(?:ed|er|ing|back)? | dial | ring | reach(?:ed)? | contact | text[ ]me
                | (?:my|his|her|their|your)[ ](?:new[ ])?number )
      | (?<card> cards? | visa | mastercard | amex | cc | pan )
      | (?<other> (?<!(?:user|customer)[ _-]?)ids? | orders? | items? | products? | sku | invoices? | tracking
                | ref(?:erence)? | booking | reservation | confirmation | ticket | serial | isbn | transaction
                | session | zip | price | total | amount | timestamp | time | date | created | updated )
    ) (?: (?![a-z]) | (?-i:(?=[A-Z])) | (?=number) )
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.REVERSE,
)
_REACH = 60
_CLAUSE_END = regex.compile(r"(?r)[.!?;]\s+(?=\p{L})")
_PART_OF_AN_ID = regex.compile(r"(?r)(?:\p{L}[_-]|#)\Z")
_MONEY_BEFORE = regex.compile(r"(?r)(?:\p{Sc}|\b(?:USD|EUR|GBP))\h?\Z")
_MONEY_AFTER = regex.compile(r"(?:,\d\d)?\h?(?:\p{Sc}(?!\h?\d)|(?:USD|EUR|GBP)\b)")
_DECIMAL = regex.compile(r"\+?\d+\.\d+")
# Lone digits, more than any number has. Only the last 19 are tried one by one, as a number may end the series.
_SERIES = regex.compile(r"(?:\d\h(?=(?:\d\h){18}\d))++")
_CARD_NETWORKS = regex.compile(r"4\d{12}|3\d{13,15}|(?:2[2-7]\d\d|[456]\d{3})\d{12,15}")
# A reason that quotes a text has its unusual characters as escapes.
_UNUSUAL = regex.compile(r"\\+(?:x(?<code>\p{AHex}{2})|u(?<code>\p{AHex}{4}))|[\p{Cf}\u2212\u2043\u02d7\u2500\u30fc]")
_DASH = regex.compile(r"[\p{Pd}\u2212\u2043\u02d7\u2500\u30fc]")
# UUIDs and dates are skipped.
_NUMBER_IN_ID = regex.compile(
    r"(?:\p{AHex}{8}(?:-\p{AHex}{4}){3}-\p{AHex}{12}|(?<![\d+])20\d\d[.-][01]\d[.-][0-3]\d(?!\d))(*SKIP)(*FAIL)"
    r"|(?<![^\W_])[+(]?\d[\d\h().\p{Pd}]*\d(?![^\W_])"
)
_COUNTER = regex.compile(r"[.-]\d{1,2}$")


@dataclass(frozen=True)
class Spot:
    start: int
    end: int
    kind: Kind
    sure: bool
    """Whether its shape or a word before it says what it is. Otherwise the kind is a guess."""


def digits_of(text: str) -> str:
    return "".join(str(int(character)) for character in text if character.isdecimal())


def luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def spots(text: str, label: str, known: Mapping[str, Kind]) -> Iterator[Spot]:
    """`label` is the name of the field that holds the text; `known` says what some digits were elsewhere."""
    position = 0
    while found := _SHAPES.search(text, position):
        position = found.end()
        shape = next(group for group in _GROUPS if found[group] is not None)
        if shape == "email":
            yield Spot(*found.span(), "email", True)
        elif shape != "other":
            before = f"{label}: {text[max(0, found.start() - _REACH) : found.start()]}"
            money = _MONEY_BEFORE.search(before) or _MONEY_AFTER.match(text, found.end())
            kind: Kind
            kind, sure = ("other", False) if money else _kind(shape, found[0], _named(before, found[0]))
            if kind == "other" or not sure:
                kind = known.get(digits_of(found[0]), kind)
            yield Spot(*found.span(), kind, sure)
            if kind == "other" and shape == "possible":
                # It may be two numbers, as in "room 12 415-555-0132".
                position = found.start() + len(regex.split(r"[\s/]", found[0])[0])
                if series := _SERIES.match(text, found.start()):
                    position = series.end()


def plainly(text: str) -> tuple[str, list[int]] | None:
    """The text with plain spaces and dashes and no invisible characters, and where each character was in the original.

    None if it has nothing unusual.
    """
    pieces: list[str] = []
    places: list[int] = []
    position = 0
    for found in _UNUSUAL.finditer(text):
        character = chr(int(found["code"], 16)) if found["code"] else found[0]
        plain = " " if character.isspace() else "-" if _DASH.match(character) else ""
        if plain or _UNUSUAL.match(character):
            pieces += (text[position : found.start()], plain)
            places += range(position, found.start() + len(plain))
            position = found.end()
    return ("".join(pieces) + text[position:], [*places, *range(position, len(text))]) if pieces else None


def spots_in_id(text: str) -> Iterator[Spot]:
    """Numbers by their shape alone. In prose, `chat-415-555-0132` would pass for an id; here all of it is one."""
    for found in _NUMBER_IN_ID.finditer(text):
        for number in (_COUNTER.sub("", found[0]), found[0]):
            for spot in spots(number, "", {}):
                yield Spot(found.start() + spot.start, found.start() + spot.end, spot.kind, spot.sure)


def _named(before: str, written: str) -> str | None:
    """The kind of number that the words before it announce."""
    if clause := _CLAUSE_END.search(before):
        before = before[clause.end() :]
    name = _NAMES.search(before)
    glued = _PART_OF_AN_ID.search(before)
    if glued and not (name and name.end() >= len(before) - 2):
        return "other"
    if not name:
        return None
    # "Order" unmasks only a number close behind it, or a list of numbers of one length.
    between = before[name.end() :]
    far = len(regex.findall(r"\p{L}+", between)) > 2
    taken = any(len(number) != len(written) for number in regex.findall(r"\d+", between))
    if name.lastgroup == "other" and (far or taken):
        return None
    return name.lastgroup


def _kind(shape: str, written: str, named: str | None) -> tuple[Kind, bool]:
    digits = digits_of(written)
    valid_card = bool(_CARD_NETWORKS.fullmatch(digits)) and luhn(digits)
    if _DECIMAL.fullmatch(written) and named != "phone":
        return "other", False
    if shape == "phone":
        return "phone", True
    if len(digits) >= 13 and (valid_card or named == "card") and (named != "other" or shape == "card"):
        return "card", True
    if named == "other":
        return "other", True
    if shape == "card":
        return "card", False
    if named == "phone" and len(digits) <= 15:
        return "phone", True
    return "phone" if shape == "likely" else "other", False
