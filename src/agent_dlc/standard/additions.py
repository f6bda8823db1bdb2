"""Adding cases to a standard's JSON Lines files."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.files.documents import read_json_lines
from agent_dlc.files.text import write_text
from agent_dlc.limits import STANDARD_BYTES
from agent_dlc.standard.examples import also_from, origin_also


def ids_in(path: Path) -> set[str]:
    there = (line.data for line in read_json_lines(path)) if path.exists() else ()
    return {str(data.get("id")) for data in there if isinstance(data, dict)}


def add_lines(path: Path, records: dict[str, Any]) -> int:
    """Adds those that the file lacks. Its other lines stay as they are, unless a case came from a further criterion."""
    ids = ids_in(path)
    lines = [msgspec.json.encode(record) for name, record in records.items() if name not in ids]
    content = before = path.read_bytes() if path.exists() else b""
    if further := {name: also for name, record in records.items() if name in ids and (also := origin_also(record))}:
        content = re.sub(rb"\{[^\r\n]*\}", lambda line: _with_origins(line[0], further), content)
    if lines:
        newline = b"\r\n" if b"\r\n" in content else b"\n"
        if content and not content.endswith(b"\n"):
            content += newline
        content += newline.join(lines) + newline
    if content != before:
        if len(content) > STANDARD_BYTES.value:
            raise InputError(f"{path} would be {STANDARD_BYTES.refusal}")
        write_text(path, content.decode())
    return len(lines)


def _with_origins(line: bytes, further: dict[str, list[str]]) -> bytes:
    record = json.loads(line)
    updated = also_from(record, further.get(str(record.get("id")), ()))
    return line if updated is record else msgspec.json.encode(updated)
