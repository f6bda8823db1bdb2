"""Pseudonyms for any value: a letter for a letter and a digit for a digit, however it is punctuated or cased."""

import hashlib
import hmac
import string
import unicodedata
from collections.abc import Iterator
from datetime import date, timedelta
from functools import lru_cache

import regex

from agent_dlc.checks.spelling import date_spellings, days_meant

Edit = tuple[int, int, str]
"""The start and end of a part of a text, and its replacement."""

_SHORTEST = 3
"""A shorter value is masked where it is found, and not looked for elsewhere."""
_PUNCTUATED = 6
_LONGEST = 200
_NAME = regex.compile(r"[\p{L}\p{M}]{2,}(?:,? [\p{L}\p{M}]{2,}){1,2}")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_SPARE_ZEROS = regex.compile(r"(?<=^\D{0,4}[\d,]+)\.0+$|(?<=^\D{0,4}[\d,]+\.\d*[1-9])0+$")
_LETTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}]"
"""Scripts that put spaces between words."""


def stand_in(secret: bytes, written: str) -> str:
    written_core = _SPARE_ZEROS.sub("", written) if len(written) < 40 else written
    if day := _day(written):
        return _other_day(secret, day).isoformat() + regex.sub(r"^.*?(?=[Tt ]\d\d:\d\d|$)", "", written, count=1)
    if _NAME.fullmatch(written):
        # Word by word, so that "Silva, Ana" and "Ana" stay the same person.
        return _WORD.sub(lambda word: _scrambled(secret, word[0]), written)
    return _scrambled(secret, written_core) + written[len(written_core) :]


def echoes(secret: bytes, value: str, text: str) -> Iterator[Edit]:
    """Wherever the text has the value, in any of its spellings."""
    day = _day(value)
    for pattern in _spellings(value):
        for found in pattern.finditer(text):
            yield *found.span(), _other_day(secret, day).isoformat() if day else _scrambled(secret, found[0])


@lru_cache(maxsize=4096)
def _spellings(value: str) -> list[regex.Pattern[str]]:
    if day := _day(value):
        return [regex.compile("|".join(date_spellings(day)), regex.IGNORECASE)]
    parts = _WORD.findall(value) if _NAME.fullmatch(value) else [_SPARE_ZEROS.sub("", value[:_LONGEST])]
    if len(value) > _LONGEST:
        return [regex.compile(regex.escape(value))]
    patterns = []
    for part in parts:
        characters = [f"[{one}{_plain(one)}]\\p{{M}}*" for one in unicodedata.normalize("NFC", part) if one.isalnum()]
        if len(characters) >= _SHORTEST:
            gap = r"[\W_]{0,3}" if len(characters) >= _PUNCTUATED else "" if part.isalpha() else r"[\W_]?"
            left, right = (r"\d" if one.isdecimal() else _LETTER for one in (_core(part)[0], _core(part)[-1]))
            end = r"(?!0*[1-9])" if regex.search(r"\d\.\d+$", part) else f"(?!{right})"
            patterns.append(regex.compile(rf"(?:(?<!{left})|(?<=\\[nrt])){gap.join(characters)}{end}", regex.I))
    return patterns


def _scrambled(secret: bytes, written: str) -> str:
    # An escape in JSON text, such as \n, has to stay one.
    pieces = regex.findall(r"(?s)\\[nrt](?=.)|\P{M}", written)
    core = _core("".join(piece for piece in pieces if len(piece) == 1))
    drawn = iter(hashlib.shake_256(hmac.digest(secret, f"value {core}".encode(), "sha256")).digest(len(core)))
    result = []
    for piece in pieces:
        if piece.isdecimal():
            piece = "123456789"[next(drawn) % 9]  # No zero, which a number would lose at either end.
        elif piece.isalnum():
            piece = (string.ascii_uppercase if piece.isupper() else string.ascii_lowercase)[next(drawn) % 26]
        result.append(piece)
    return "".join(result)


def _core(written: str) -> str:
    return "".join(_plain(one) for one in written if one.isalnum())


def _plain(character: str) -> str:
    return unicodedata.normalize("NFD", character)[0].lower()[0]


@lru_cache(maxsize=4096)
def _day(written: str) -> date | None:
    return next(days_meant(written.strip().casefold()), None) if len(written) < 40 else None


def _other_day(secret: bytes, day: date) -> date:
    shift = 400 + int.from_bytes(hmac.digest(secret, f"day {day}".encode(), "sha256")[:2]) % 3000
    return day + timedelta(days=shift if day.year < 1100 else -shift)
