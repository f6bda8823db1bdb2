"""Tombstones: aliases of what was pruned, so that reading a source again does not bring it back."""

import hmac
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from agent_dlc.store.workspace import Connection, stored_time

Kind = Literal["session", "trace", "user", "record"]
PRUNED = "pruned-"


def alias(secret: bytes, kind: Kind, name: str) -> str:
    return PRUNED + hmac.digest(secret, f"pruned {kind} {name}".encode(), "sha256").hex()[:24]


def add_tombstones(con: Connection, secret: bytes, kind: Kind, names: Iterable[str]) -> None:
    aliases = [alias(secret, kind, name) for name in set(names)]
    con.execute("INSERT OR REPLACE INTO pruned SELECT unnest(?::VARCHAR[]), ?", [aliases, stored_time()])


def has_pruned(con: Connection) -> bool:
    return bool(con.execute("FROM pruned LIMIT 1").fetchall())


def pruned_times(con: Connection, kind: Kind, names: Iterable[str]) -> dict[str, datetime]:
    """Those of the names that were pruned, and when, as a stored time."""
    found = con.execute("SELECT secret FROM secrets WHERE name = 'masking' AND EXISTS (FROM pruned)").fetchall()
    if not found:
        return {}
    by_alias = {alias(bytes(found[0][0]), kind, name): name for name in set(names)}
    query = "SELECT alias, pruned FROM pruned WHERE alias IN (SELECT unnest(?::VARCHAR[]))"
    return {by_alias[one]: time for one, time in con.execute(query, [list(by_alias)]).fetchall()}
