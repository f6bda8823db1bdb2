"""Production traffic of any size: recorded AgentCore sessions, repeated under new ids, as gzip files."""

import gzip
import json
import re
from collections import defaultdict
from pathlib import Path

_TIME = re.compile(r"(?<=UnixNano\":)\d{19}")
SPANS_A_FILE = 20_000
CHECKS = {
    "no-deletion": {"forbid": {"tool": "delete_*"}},
    "no-failed-call": {"forbid": {"tool": "*", "status": "error"}},
    "short-path": {"at_most": {"count": 15, "of": {"tool": "*"}}},
}


def write_standard(folder: Path, checks: dict[str, object] = CHECKS) -> None:
    criteria = [
        {"id": name, "says": name, "dimension": "responsibility", "tier": "hard", "check": check}
        for name, check in checks.items()
    ]
    (folder / "standard.yaml").write_text(json.dumps({"name": "benchmark", "owner": "o", "criteria": criteria}))


class Traffic:
    def __init__(self, recorded: Path, *, split: bool = False) -> None:
        """With `split`, spans and content records go to separate files, as CloudWatch delivers them."""
        records = [json.loads(line) for file in sorted(recorded.glob("*.jsonl")) for line in file.open()]
        self.spans = sum("startTimeUnixNano" in record for record in records)
        self.records = len(records)
        self._texts: defaultdict[str, str] = defaultdict(str)
        for record in records:
            kind = "content" if split and "startTimeUnixNano" not in record else "spans"
            self._texts[kind] += json.dumps(record, separators=(",", ":")) + "\n"
        sessions = {record.get("attributes", {}).get("session.id") for record in records}
        self._ids = set(filter(None, {record.get("traceId") for record in records} | sessions))
        self._copies = 0

    def write(self, folder: Path, spans: int, days_later: int = 0) -> int:
        """Gives the number of spans written. No id is used twice."""
        folder.mkdir(parents=True, exist_ok=True)
        copies, step = -(-spans // self.spans), SPANS_A_FILE // self.spans
        numbers = range(self._copies + 1, self._copies + 1 + copies)
        self._copies += copies
        for kind, text in self._texts.items():
            moved = _TIME.sub(lambda time: str(int(time[0]) + days_later * 86_400 * 10**9), text)
            for at in range(0, copies, step):
                with gzip.open(folder / f"{kind}-{numbers[at]:09}.jsonl.gz", "wt", compresslevel=3) as file:
                    file.writelines(self._copy(moved, number) for number in numbers[at : at + step])
        return copies * self.spans

    def _copy(self, text: str, number: int) -> str:
        # Scattered as real ids are, so that the store gains nothing from their order.
        mark = f"{number * 2654435761 % 2**32:08x}"
        for name in self._ids:
            text = text.replace(name, mark + name[8:])
        return text
