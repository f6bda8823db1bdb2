"""Tickets as Markdown files in a folder."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from agent_dlc.adapters.trackers.base import TicketMessage, TicketReference
from agent_dlc.files.text import read_text, write_text
from agent_dlc.render.markdown import escape, to_markdown

_CLOSED = "**Closed.**"


@dataclass(frozen=True)
class MarkdownTracker:
    folder: Path
    name: str = "markdown"
    lag: float = 0

    def find(self, ticket: str, since: datetime) -> TicketReference | None:
        return TicketReference(ticket, str(self._path(ticket))) if self._path(ticket).exists() else None

    def open(self, ticket: TicketMessage) -> TicketReference:
        write_text(self._path(ticket.id), f"# {escape(ticket.title)}\n\n{message_markdown(ticket)}")
        return TicketReference(ticket.id, str(self._path(ticket.id)))

    def has_comment(self, key: str, comment: str) -> bool:
        return marker(comment) in self._text(key).splitlines()

    def comment(self, key: str, comment: TicketMessage) -> None:
        write_text(self._path(key), f"{self._text(key)}\n---\n\n{message_markdown(comment)}")

    def close(self, key: str) -> None:
        if _CLOSED not in self._text(key).splitlines():
            write_text(self._path(key), f"{self._text(key)}\n{_CLOSED}\n")

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.md"

    def _text(self, key: str) -> str:
        """Empty if its owner has moved the file elsewhere."""
        return read_text(self._path(key)) if self._path(key).exists() else ""


def marker(message: str) -> str:
    """Hidden when rendered."""
    return f"<!-- dlc:{message} -->"


def without_issue_links(text: str) -> str:
    """GitHub links GH-12 as it does #12."""
    return re.sub(r"(?i)(?<=\bgh-)(?=\d)", "\u2060", text)


def message_markdown(message: TicketMessage) -> str:
    text = f"{marker(message.id)}\n\n{without_issue_links(to_markdown(message.body))}"
    if not message.draft:
        return text
    fence = "`" + max(["``", *re.findall(r"`+", message.draft)], key=len)
    return f"{text}\n### Draft criterion\n\n{fence}yaml\n{message.draft}{fence}\n"
