"""Scoring rules that contain a literal credential.

Credentials in spans are replaced by stand-ins before anything is scored. One secret always gets the same stand-in,
so a rule that knows the secret can have it back, in a copy of the session that is never stored.
"""

import re
from typing import Any

import msgspec

from agent_dlc.checks.spelling import scalars
from agent_dlc.traces import Session
from agent_dlc.traces.secrets import stand_ins

_REGEX_ESCAPE = re.compile(r"\\+(?:[bAZ]|(\W))")


def literal_credentials(rule: Any) -> dict[str, str]:
    """The possible credentials in a rule's strings, by their stand-ins. A string may be a regex."""
    texts = [text for text in scalars(rule) if isinstance(text, str)]
    return {
        stand_in: secret
        for text in texts
        for reading in {text, _REGEX_ESCAPE.sub(r"\1", text)}
        for stand_in, secret in stand_ins(reading)
    }


def with_credentials(session: Session, credentials: dict[str, str]) -> Session:
    if not credentials:
        return session
    restored = written = session.to_json()
    for stand_in, secret in credentials.items():
        restored = restored.replace(_in_json(stand_in), _in_json(secret))
    return session if restored == written else Session.from_json(restored)


def _in_json(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]
