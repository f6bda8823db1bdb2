"""Keys of the examples' `expect` that no check reads: what the author believes to be tested, and is not."""

from dataclasses import dataclass
from difflib import get_close_matches

from agent_dlc.checks.scoring import Scorers

_WHOLE = "expect"
"""Stands for an `expect` that is a plain value, and has no keys."""
_NEAR = 0.8


@dataclass(frozen=True)
class UnreadKey:
    key: str
    meant: str | None
    """A key that a check does read, which these examples lack and this one nearly spells."""
    examples: tuple[str, ...]

    def __str__(self) -> str:
        what = "`expect`" if self.key == _WHOLE else f"`expect.{self.key}`"
        more = f" and {len(self.examples) - 3} more" if len(self.examples) > 3 else ""
        hint = f"; did you mean {self.meant!r}?" if self.meant else ""
        return f"no check reads {what} (in {', '.join(self.examples[:3])}{more}){hint}"


def unread_expectations(scorers: Scorers) -> list[UnreadKey]:
    """Where some check may read any key, as a Python function may, only near misses are known to be unread."""
    read = {key for scorer in scorers.all for key in scorer.expects or ()}
    any_key = any(scorer.expects is None for scorer in scorers.all)
    found: dict[tuple[str, str | None], list[str]] = {}
    for example in scorers.standard.examples.values():
        if example.expect is None:
            continue
        keys = [str(key) for key in example.expect] if isinstance(example.expect, dict) else [_WHOLE]
        absent = {key.casefold(): key for key in sorted(read.difference(keys))}
        for key in (key for key in keys if key not in read):
            near = get_close_matches(key.strip().casefold(), absent, n=1, cutoff=_NEAR) if key != _WHOLE else []
            if near or not any_key:
                found.setdefault((key, absent[near[0]] if near else None), []).append(example.id)
    return [UnreadKey(key, meant, tuple(examples)) for (key, meant), examples in found.items()]
