"""A store of a million sessions: its size, its backup, and the triage app at rest and while a night is being scored."""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from agent_dlc.runtime.project import Project
from agent_dlc.store.search import SessionFilter, find_sessions

STORED, NIGHT, NIGHTS, ROUNDS = 1_000_000, 60_000, 40, 20
DLC = str(Path(sys.executable).with_name("dlc"))
STANDARD = {
    "name": "bench",
    "owner": "bench",
    "intents": dict.fromkeys(("buy", "track", "return", "other")),
    "criteria": [
        {"id": name, "says": "A rule.", "dimension": "quality", "tier": "monitor", "check": check}
        for name, check in {
            "no-refund": {"forbid": {"tool": "refund"}},
            "looks-first": {"before": {"first": {"tool": "look"}, "then": {"tool": "pay"}}},
            "answers": {"answer": {"contains": "Order"}},
        }.items()
    ],
}


def write_traffic(path: Path, count: int, days: range) -> None:
    dice, today = random.Random(path.name), datetime.now(UTC)
    with path.open("w") as file:
        for number in range(count):
            order = f"{dice.getrandbits(64):x}"
            tools = dice.choices([["look", "pay"], ["pay"], ["look", "refund"]], [94, 3, 3])[0]
            calls = [{"kind": "tool", "name": name, "args": {"order": order}, "result": order * 10} for name in tools]
            session = {
                "session": f"{path.stem}-{number}",
                "intent": dice.choice(list(STANDARD["intents"])),
                "started": (today - timedelta(days=days[number * len(days) // count])).isoformat(),
                "steps": [{"kind": "user", "text": order}, *calls, {"kind": "assistant", "text": f"Order {order}."}],
            }
            file.write(json.dumps(session) + "\n")


def dlc(*args: str, folder: str) -> dict:
    return json.loads(subprocess.run([DLC, *args, "--json"], cwd=folder, stdout=subprocess.PIPE, check=False).stdout)


def browse(
    client: httpx.Client, pages: dict[str, str], more: Callable[[int], bool], each_round: Callable[[], None]
) -> None:
    times, rounds = defaultdict(list), 0
    while more(rounds):
        for name, path in pages.items():
            times[name].append(client.get(path).raise_for_status().elapsed.total_seconds() * 1000)
        each_round()
        rounds += 1
    for name, taken in times.items():
        p95 = sorted(taken)[(95 * len(taken) - 1) // 100]
        print(f"  {name:12} p95 {p95:6.0f} ms, worst {max(taken):6.0f} ms, of {len(taken)}")


def measure(client: httpx.Client, folder: str) -> None:
    finding = dlc("triage", "list", ".", folder=folder)["findings"][0]["id"]
    pages = {"overview": "/", "queue": "/queue", "finding": f"/findings/{finding}", "session": "/sessions/past-7"}
    pages |= {name: f"/{name}" for name in ("evaluations", "releases", "standard")}
    pages |= {"sessions": "/sessions", "search": "/sessions?search=past-77777"}
    notes = []

    def review() -> None:
        form = dict(re.findall(r'name="(csrf|seen)" value="(\w+)"', client.get(pages["finding"]).text))
        notes.append(f"note {len(notes)}")
        client.post(
            pages["finding"], data={**form, "action": "note", "words": notes[-1]}, follow_redirects=True
        ).raise_for_status()

    print(f"At rest, with {STORED:,} sessions")
    browse(client, pages, lambda rounds: rounds < ROUNDS, lambda: None)
    began = time.monotonic()
    with subprocess.Popen(
        [DLC, "observe", ".", "--source", "night.jsonl"], cwd=folder, stdout=subprocess.DEVNULL
    ) as night:
        print(f"While {NIGHT:,} more are scored")
        browse(client, pages, lambda _: night.poll() is None and time.monotonic() - began < 600, review)
    kept = {one["words"] for one in dlc("triage", "show", finding, folder=folder)["reviews"]}
    print(f"  {len(kept & set(notes))} of {len(notes)} reviews were kept")


def search(count: int = 100_000) -> None:
    """On a store that is filled directly, with sessions of about 2 kB."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Project.open(Path(folder, ".dlc")).workspace
        with workspace.write() as con:
            con.execute(
                """INSERT INTO sessions BY NAME SELECT 's-' || n AS session, 1 AS revision, '' AS fingerprint,
                    false AS assembled, TIMESTAMP '2026-01-01' + to_minutes(n) AS stored, 'u-' || n AS user_id,
                    to_json({session: 's-' || n, "user": 'u-' || n, steps: [
                        {kind: ['user', 'assistant'][i % 2 + 1], text: repeat('Order ' || md5(n || '.' || i) || ' ', 4)}
                        FOR i IN range(10)]}) AS record
                FROM range(?) AS numbers(n)""",
                [count],
            )
            con.execute(
                """INSERT INTO observed BY NAME SELECT 'bench' AS standard, session, revision, 'buy' AS intent,
                    '' AS standard_version, '' AS basis, stored AS scored, true AS settled, 0 AS draw,
                    false AS awaits_judges FROM sessions"""
            )
        print(f"Search, with {count:,} sessions")
        for text in ("", "s-77777", "u-4242", "ORDER", "kind", "assistant", "nowhere", "привет"):
            began, cpu = time.monotonic(), time.process_time()
            with workspace.read() as con:
                found = find_sessions(con, "bench", SessionFilter(search=text), 50)
            taken, cpu = time.monotonic() - began, time.process_time() - cpu
            print(f"  {text!r:12} {len(found.sessions):3} found in {taken:.2f} s, with {cpu:.2f} s of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "standard.yaml").write_text(json.dumps(STANDARD))
        write_traffic(Path(folder, "past.jsonl"), STORED, range(NIGHTS + 1, 1, -1))
        write_traffic(Path(folder, "night.jsonl"), NIGHT, range(1, 2))
        for command in (("observe", ".", "--source", "past.jsonl"), ("triage", "list", "."), ("backup", "backups")):
            began = time.monotonic()
            dlc(*command, folder=folder)
            print(f"dlc {command[0]}: {time.monotonic() - began:.1f} s")
        sizes = (next(Path(folder).glob(name)).stat().st_size for name in ("past.jsonl", ".dlc/*.duckdb", "backups/*"))
        print(
            "Bytes a session: {:.0f} read, {:.0f} stored, {:.0f} backed up".format(*(size / STORED for size in sizes))
        )
        with subprocess.Popen([DLC, "serve", "--port=0", "--json"], cwd=folder, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout is not None
                with httpx.Client(base_url=json.loads(server.stdout.readline())["url"], timeout=60) as client:
                    measure(client, folder)
            finally:
                server.terminate()


if __name__ == "__main__":
    search()
    if sys.argv[1:] != ["search"]:
        main()
