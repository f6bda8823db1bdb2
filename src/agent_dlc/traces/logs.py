"""Logs: files in which a conversation takes many records. The entries of one are gathered into a single record."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import RECORD_BYTES
from agent_dlc.traces.formats import GATHERED, is_plugin_record, log_format, read_record
from agent_dlc.traces.jsontext import Record
from agent_dlc.traces.session import HASHED_ID, Unreadable
from agent_dlc.traces.values import NOT_JSON, Json

_RECORDS_A_LOG = 16
"""A log is held in memory whole, so it may be only this many times the limit on a record."""
_HEAD, _LINES_TO_TELL = 2**16, 4
_FIRST = re.compile(r"[\s\ufeff\[]*\{")
_LATER = re.compile(r"\n\[?\{")
_KEY = re.compile(r'[\s,]*"([^"\\]*)"\s*:\s*')
_ITEM = re.compile(r" \(item (\d+)\)$")
_SCANNER = json.JSONDecoder()


def starts_log(head: bytes) -> bool:
    """Whether one of a file's first records is an entry of a log. The very first may be damaged."""
    text = head[:_HEAD].decode(errors="replace")
    starts = filter(None, [_FIRST.match(text), *islice(_LATER.finditer(text), _LINES_TO_TELL)])
    return any(log_format(_fields(text, start.end())) for start in starts)


def _fields(text: str, at: int) -> Json:
    """The fields of an object, as far as the text goes."""
    fields: Json = {}
    while key := _KEY.match(text, at):
        try:
            fields[key[1]], at = _SCANNER.raw_decode(text, key.end())
        except NOT_JSON:
            return fields | {key[1]: {"{": {}, "[": []}.get(text[key.end() : key.end() + 1], "")}
    return fields


def gathered(items: Iterable[Record | Unreadable]) -> Iterator[Record | Unreadable]:
    """One record for each list in the file, or for all its lines. Records that stand alone are passed on."""
    log = _Log()
    for item in items:
        member = _ITEM.search(item.where)
        if log.in_list and (member[1] == "1" if member else isinstance(item, Record)):
            yield from log.close()
            log = _Log()
        log.in_list |= bool(member)
        if isinstance(item, Unreadable):
            log.damaged = True
            yield item
        elif _stands_alone(item):
            yield item
        else:
            log.add(item)
    yield from log.close()


def _stands_alone(record: Record) -> bool:
    if is_plugin_record(record.value):
        return True
    if log_format(record.value):
        return False
    # An outcome that arrives apart from its session is no format's record.
    return "session" in record.value or not all(isinstance(item, Unreadable) for item in read_record(record))


class _Log:
    def __init__(self) -> None:
        self.in_list = self.damaged = False
        self._records: list[Record] = []
        self._room = RECORD_BYTES.value * _RECORDS_A_LOG

    def add(self, record: Record) -> None:
        self._room -= len(msgspec.json.encode(record.value))
        if self._room >= 0 or not self._records:
            self._records.append(record)

    def close(self) -> Iterator[Record | Unreadable]:
        entries = [record.value for record in self._records]
        if self._room < 0:
            reason = f"the log is over {_RECORDS_A_LOG} times the limit on a record: raise {RECORD_BYTES.variable}"
            yield Unreadable(self._records[0].where, reason)
        elif kind := next(filter(None, map(log_format, entries)), None):
            session = HASHED_ID + content_hash(entries)
            value = {GATHERED: kind, "id": session, "damaged": self.damaged, "entries": entries}
            yield Record(self._records[0].where, value, tuple(record.where for record in self._records[1:]))
        else:
            yield from self._records
