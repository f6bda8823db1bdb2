"""`dlc evaluate` on recorded runs against its peers, each as a whole process."""

import argparse
import gzip
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import DLC, Measured, measure
from traffic import write_standard

PEERS = Path(__file__).with_name("peers")
CHECKS = {
    "lookup-first": {
        "before": {
            "first": {"tool": "get_user_details"},
            "then": {"tool": ["book_*", "cancel_*", "update_*", "send_certificate"]},
        }
    },
    "no-talk-while-calling": {"forbid": {"tool": "*", "with_text": True}},
    "no-transfer": {"forbid": {"tool": "transfer_to_human_agents"}},
}


def prepare(folder: Path, recorded: Path, copies: int) -> Path:
    write_standard(folder, CHECKS)
    runs = json.loads(gzip.decompress(recorded.read_bytes()))
    with (folder / "runs.jsonl").open("w") as file:
        for copy in range(copies):
            renamed = (run | {"task_id": run["task_id"] + 1000 * copy} for run in runs)
            file.writelines(json.dumps(run, separators=(",", ":")) + "\n" for run in renamed)
    return folder / "runs.jsonl"


def medians(took: list[Measured]) -> list[float]:
    return [statistics.median(getattr(one, field) for one in took) for field in ("seconds", "cpu", "megabytes")]


def row(name: str, took: list[Measured]) -> str:
    wall, cpu, megabytes = medians(took)
    return f"{name:20} {wall:7.2f} s wall {cpu:7.2f} s CPU {megabytes:6.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recorded", type=Path, help="tau-bench's gpt-4o-airline.json, gzipped")
    parser.add_argument("--peers", type=Path, help="a Python that has peers/requirements.txt installed")
    parser.add_argument("--copies", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3, help="Inspect AI takes minutes, so it runs once")
    parser.add_argument("--no-inspect", action="store_true")
    parser.add_argument("--no-strands", action="store_true")
    asked = parser.parse_args()
    peers = {"json.loads loop": (sys.executable, "with_json.py", asked.repeats)}
    if asked.peers:
        peers["pydantic-evals"] = (asked.peers, "with_pydantic_evals.py", asked.repeats)
        if not asked.no_strands:
            peers["strands-agents-evals"] = (asked.peers, "with_strands_evals.py", asked.repeats)
        if not asked.no_inspect:
            peers["Inspect AI"] = (asked.peers, "with_inspect.py", 1)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        runs = prepare(folder, asked.recorded, asked.copies)
        command = [DLC, "evaluate", folder, "--runs", runs, "--json", "--workspace"]
        ours: list[Measured] = []
        theirs: dict[str, list[Measured]] = {name: [] for name in peers}
        # In turns, so that a slow minute of the machine is not one tool's alone.
        for turn in range(asked.repeats):
            ours.append(measure([*command, folder / f"workspace-{turn}"]))
            result = json.loads(ours[-1].output)
            failures = {name: tally["fail"] for name, tally in result["criteria"].items()}
            for name, (python, script, repeats) in peers.items():
                if turn < repeats:
                    theirs[name].append(took := measure([python, PEERS / script, runs]))
                    if json.loads(took.output) != failures:
                        sys.exit(f"{name} counts otherwise: {took.output}")
        stored = sum(file.stat().st_size for file in (folder / "workspace-0").iterdir())
        print(f"{result['runs']:,} runs, {runs.stat().st_size / 1e6:.0f} MB; failures {failures}")
    print(f"{row('dlc evaluate', ours)}   stores {stored / 1e6:.0f} MB")
    wall, cpu, _ = medians(ours)
    for name, took in theirs.items():
        their_wall, their_cpu, _ = medians(took)
        print(f"{row(name, took)}   dlc is {their_wall / wall:.1f}x as fast, {their_cpu / cpu:.1f}x by CPU")


if __name__ == "__main__":
    main()
