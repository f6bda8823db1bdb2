from datetime import datetime
from pathlib import Path

from agent_dlc import plugins
from agent_dlc.plugins import TicketMessage, TicketReference, message_markdown


class Board:
    """Each ticket is a folder, with a file for each message."""

    class Settings(plugins.Settings):
        folder: Path

    lag = 0  # The seconds for which `find` may miss a ticket that was just opened.

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.folder.resolve()
        self.name = f"board:{self.folder}"

    def find(self, ticket: str, since: datetime) -> TicketReference | None:
        return TicketReference(ticket, str(self.folder / ticket)) if self.has_comment(ticket, ticket) else None

    def open(self, ticket: TicketMessage) -> TicketReference:
        (self.folder / ticket.id).mkdir(parents=True, exist_ok=True)
        self.comment(ticket.id, ticket)
        return TicketReference(ticket.id, str(self.folder / ticket.id))

    def has_comment(self, key: str, comment: str) -> bool:
        return (self.folder / key / f"{comment}.md").exists()

    def comment(self, key: str, comment: TicketMessage) -> None:
        (self.folder / key / f"{comment.id}.md").write_text(message_markdown(comment), encoding="utf-8")

    def close(self, key: str) -> None:
        (self.folder / key / "closed").touch()
