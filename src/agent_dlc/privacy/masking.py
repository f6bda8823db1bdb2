"""Masking with pseudonyms. A value always gets the same pseudonym, and only the secret key links the two."""

import hmac
import json
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import structs

from agent_dlc.checks import Verdict
from agent_dlc.checks.values import parsed
from agent_dlc.config.observe import Privacy
from agent_dlc.privacy.confidential import Confidential
from agent_dlc.privacy.pseudonyms import Edit, echoes, stand_in
from agent_dlc.privacy.spotting import Kind, digits_of, luhn, plainly, spots, spots_in_id
from agent_dlc.traces import Session

_COUNTRY = r"[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3}"
_DIALLING_PREFIX = re.compile(rf"(?:\+|00)(?:{_COUNTRY})0?|0|1(?=\d{{10}}$)|")
_SUBSCRIBER_DIGITS = 7
_SEEN = re.compile(r'(?<= is ")[^"]+(?=")|(?<= is )-?\d+(?:\.\d+)?')
_WORDS = {"session", "example", "intent", "user", "agent_version", "fault", "text"}
_CONTENT = {*_WORDS, "outcome", "feedback", "args", "result", "passages"}


@dataclass(frozen=True)
class Masker:
    secret: bytes = field(repr=False)
    confidential: Confidential = field(default_factory=lambda: Confidential(Privacy()))
    personal: bool = True
    """Whether it masks e-mail addresses, phone numbers and card numbers."""
    known: Mapping[str, Kind] = field(default_factory=dict, repr=False)
    values: frozenset[str] = field(default=frozenset(), repr=False)
    """Confidential values, to be masked in any spelling."""

    def knowing(self, session: Session) -> "Masker":
        """A masker for this session: a value recognised anywhere in it is treated the same way everywhere in it."""
        known = dict(self.known)
        for label, text in _texts(_content(session), "") if self.personal else ():
            for spot in spots(text, label, {}):
                digits = digits_of(text[spot.start : spot.end])
                if spot.sure and spot.kind != "email" and known.get(digits, "other") == "other":
                    known[digits] = spot.kind
                    if spot.kind == "phone":
                        prefix, national = _split_phone(text[spot.start : spot.end])
                        known |= dict.fromkeys((national, f"0{national}", prefix + national), "phone")
        return replace(self._with_values(session), known=known)

    def reasons(self, session: Session, verdicts: Mapping[str, Verdict]) -> dict[str, Verdict]:
        """The session's verdicts, with what they quote from it masked."""
        if not any(one.reason or one.details for one in verdicts.values()):
            return dict(verdicts)
        # Learning a session's numbers is slow, and few reasons have one.
        numbers = any(one.details or len(digits_of(one.reason)) >= _SUBSCRIBER_DIGITS for one in verdicts.values())
        own = self.knowing(session) if numbers else self._with_values(session)
        return {name: own.verdict(one) for name, one in verdicts.items()}

    def verdict(self, verdict: Verdict) -> Verdict:
        """Call it on a masker that knows the verdict's session."""
        reason = _SEEN.sub(self._seen, self.text(verdict.reason))
        return structs.replace(
            verdict, reason=reason, details=self._evidence(verdict.details), cause=self.text(verdict.cause)
        )

    def _seen(self, found: re.Match[str]) -> str:
        """A confidential value that is too short to look for in prose is still known where a reason states it."""
        return stand_in(self.secret, found[0]) if found[0].strip() in self.values else found[0]

    def _evidence(self, value: Any) -> Any:
        """Only its texts can quote a session. Its keys, scores and positions are ours."""
        if isinstance(value, dict):
            return {key: self._evidence(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._evidence(item) for item in value]
        return self.value(value) if isinstance(value, str) else value

    def text(self, text: str, label: str = "", *, whole: bool = False, is_id: bool = False) -> str:
        """`label` is the name of the field that holds the text, and `whole` says that the field is confidential.

        With `is_id` the text is an id or a version, in which anything shaped like a phone or card number is masked.
        """
        spans = [(0, len(text))] if whole else self.confidential.spans(text)
        edits = [edit for value in sorted(self.values, key=_by_length) for edit in echoes(self.secret, value, text)]
        for start, end in spans:
            if end > start and not self._has_typed_pseudonym(text[start:end], label):
                edits.append((start, end, stand_in(self.secret, text[start:end])))
        stand_ins = {"email": self._email, "phone": self._phone, "card": self._card}
        readings: list[tuple[str, Sequence[int]]] = [(text, range(len(text)))] if self.personal else []
        if self.personal and (plain := plainly(text)):
            readings.append(plain)
        for reading, places in readings:
            for spot in (*spots(reading, label, self.known), *(spots_in_id(reading) if is_id else ())):
                first, last = places[spot.start], places[spot.end - 1] + 1
                if spot.kind in stand_ins and not any(start <= first + 1 and last <= end for start, end, _ in edits):
                    edits.append((first, last, stand_ins[spot.kind](reading[spot.start : spot.end])))
        return _edited(text, edits)

    def value(self, value: Any, label: str = "", *, whole: bool = False) -> Any:
        """Any JSON value, with its keys and numbers."""
        if isinstance(value, str):
            if (inner := parsed(value)) is not value and (whole or any(self.confidential.in_fields(inner))):
                return json.dumps(self.value(inner, label, whole=whole), ensure_ascii=False)
            return self.text(value, label, whole=whole)
        if isinstance(value, dict):
            return {
                self.value(key, label): self.value(
                    item, _within(label, key), whole=whole or self.confidential.is_field(key, item)
                )
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item, label, whole=whole) for item in value]
        if _whole(value) or (type(value) is float and (whole or str(value) in self.values)):
            masked = self.text(str(int(value)) if _whole(value) else f"{Decimal(str(value)):f}", label, whole=whole)
            with suppress(ValueError):
                return type(value)(masked)
            return masked
        return value

    def session(self, session: Session) -> Session:
        """A masked copy. Its structure, times and tool names are kept."""
        masker = self.knowing(session)
        record = msgspec.to_builtins(session)
        for part in (record, *record["steps"]):
            for key in part.keys() & _CONTENT:
                if key == "passages":
                    part[key] = [{name: masker.value(item) for name, item in one.items()} for one in part[key]]
                else:
                    whole = key == "user" and masker.confidential.is_field(key, part[key])
                    part[key] = (
                        masker.text(part[key], key, whole=whole) if key in _WORDS else masker.value(part[key], key)
                    )
        return msgspec.convert(record, Session)

    def _with_values(self, session: Session) -> "Masker":
        content = [*_content(session), {"user": session.user}]
        found = list(self.confidential.in_fields(content))
        for label, text in _texts(content, ""):
            found += ((label, text[start:end]) for start, end in self.confidential.spans(text))
        values = {value.strip() for label, value in set(found) if not self._has_typed_pseudonym(value, label)}
        return replace(self, values=self.values | values)

    def _has_typed_pseudonym(self, text: str, label: str) -> bool:
        """Whether it is surely an e-mail address, a phone or a card, and nothing more."""
        found = spots(text, label, {}) if self.personal else ()
        return any(one.sure and one.kind != "other" and text[one.start : one.end] == text.strip() for one in found)

    def _keyed_random(self, alphabet: str, count: int, seed: str) -> str:
        drawn = hmac.digest(self.secret, seed.encode(errors="replace"), "sha256")
        return "".join(alphabet[byte % len(alphabet)] for byte in drawn[:count])

    def _email(self, written: str) -> str:
        at = "@" if "@" in written else "%40"
        return (
            self._keyed_random(string.ascii_lowercase, 10, written.casefold().replace("%40", "@")) + at + "example.com"
        )

    def _phone(self, written: str) -> str:
        """Each digit depends only on those from it to the end, so a number keeps its pseudonym with or without its
        country and area codes. Digits from 2 up can start any part of a number."""
        prefix, national = _split_phone(written)
        area = range(len(national) - _SUBSCRIBER_DIGITS)
        drawn = [self._keyed_random("23456789", 1, f"area {national[index:]}") for index in area]
        drawn += self._keyed_random("23456789", len(national) - len(drawn), f"phone {national[-_SUBSCRIBER_DIGITS:]}")
        return _in_shape(written, prefix + "".join(drawn))

    def _card(self, written: str) -> str:
        """Keeps the two digits that name the network, and passes the checksum if the original does."""
        digits = digits_of(written)
        body = digits[:2] + self._keyed_random(string.digits, len(digits) - 3, f"card {digits}")
        return _in_shape(written, next(body + last for last in string.digits if luhn(body + last) == luhn(digits)))


def _content(session: Session) -> list[Any]:
    return [[[step.text, step.args, step.result] for step in session.steps], session.outcome, session.feedback]


def _by_length(value: str) -> tuple[int, str]:
    return len(value), value


def _edited(text: str, edits: list[Edit]) -> str:
    """Where two overlap, the later one wins."""
    if not edits:
        return text
    slots = list(text)
    for start, end, new in edits:
        last = end - start - 1
        slots[start:end] = [*new[:last], *[""] * (last - len(new)), new[last:]]
    return "".join(slots)


def _split_phone(written: str) -> tuple[str, str]:
    """The digits that only say how to dial, and the national number."""
    dialled = "+" * ("+" in written) + digits_of(written)
    national = _DIALLING_PREFIX.sub("", dialled, count=1)
    return dialled.removesuffix(national).lstrip("+"), national


def _in_shape(written: str, digits: str) -> str:
    fresh = iter(digits)
    return "".join(next(fresh) if character.isdecimal() else character for character in written)


def _whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53)


def _within(label: str, key: object) -> str:
    """A key such as `number` says nothing without the one above it."""
    return f"{label} {key}" if str(key).lower() in ("number", "value", "home", "work", "primary") else str(key)


def _texts(value: Any, label: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) or _whole(value):
        yield label, value if isinstance(value, str) else str(int(value))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, _within(label, key))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, label)
