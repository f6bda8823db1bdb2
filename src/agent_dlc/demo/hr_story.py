"""`dlc demo hr`: a failure that no prompt can fix. The demo makes the changes; every verdict comes from the flow."""

import shutil
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agent_dlc.activities.define import approve
from agent_dlc.activities.evaluate import EvaluationResult
from agent_dlc.activities.evaluate.inspect import RunFilter, inspect
from agent_dlc.config import CONFIG
from agent_dlc.demo.projects import STANDARD, commands, new_project
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.files.documents import to_yaml
from agent_dlc.files.text import read_text, write_text
from agent_dlc.render.blocks import Bullets, Heading, Report, Table, Text, counted
from agent_dlc.runtime.project import Project

CHANGE = (
    "Answer in one sentence, in the policy's words. Say nothing about the employee that their profile does not show."
)
DOCUMENT = "sick-leave.md"
JUDGED = ("grounded", "nothing-invented")
NO_JUDGE = (
    "this demo is scored by a model judge. Install the local one with `pip install 'agent-dlc[local]'`, "
    f"or set `judges: {{default: ...}}` in {CONFIG}"
)


def play(workspace: Path | None, settings: Path | None, tell: Callable[[Report], None]) -> dict[str, Any]:
    """`settings` is the user's own `dlc.yaml`, of which the judges and prices are taken."""
    borrowed = _judges_and_prices(Project.open(workspace, settings))
    from agent_dlc.flows.local import run_flow, start_prefect

    folder = new_project("hr", workspace)
    standard, config = (folder / STANDARD).absolute(), (folder / CONFIG).absolute()
    write_text(config, f"{read_text(config)}\n{to_yaml(borrowed)}")
    project = Project.open(workspace or folder / ".dlc", config)
    definition = approve(standard, "demo")
    judge = project.scorers(standard).judges[JUDGED[0]]
    tell(_opening(folder, definition.golden, judge, on_model="assistant" in borrowed["judges"]))
    start_prefect(project.workspace, profiles=False)

    def version(title: str, *preface: str) -> dict[str, Any]:
        results = run_flow("gate", standard=standard, workspace=project.workspace.folder, config=config).results
        result: EvaluationResult = results["evaluate"]
        if all(result.criteria[name].error == result.runs for name in JUDGED):
            cause = next(one.reason for one in result.samples if one.criterion == JUDGED[0])
            raise ServiceError(f"the judge scored nothing: {cause}")
        decision = results["release"]
        outcome = ", ".join(f"{name}: {intent.decision}" for name, intent in decision.intents.items())
        chapter = [Heading(title), *map(Text, preface), _table(result), *_failures(project, result)]
        tell([*chapter, Text(f"Decision: {decision.decision} ({outcome})", "strong")])
        return results

    versions = [version("1. The first version")]
    write_text(folder / "prompt.md", f"You answer employees' questions about company policy. {CHANGE}\n")
    versions.append(version("2. Change only the prompt", f'prompt.md now says: "{CHANGE}"'))
    shutil.move(folder / "unpublished" / DOCUMENT, folder / "policies" / DOCUMENT)
    versions.append(version("3. Add only the missing document", f"policies/ now has {DOCUMENT}."))

    first, second, third = (one["evaluate"].evaluation for one in versions)
    looks = (f"inspect {first} --example {name}" for name in ("enrolment", "sick-certificate"))
    steps = commands(folder, workspace, *looks, f"compare {second} {third}")
    tell([Heading("Try next"), Text("See each claim beside its evidence:"), *(Text(f"  {step}") for step in steps)])
    place = {"project": folder.absolute(), "workspace": project.workspace.folder}
    return place | {"judge": judge, "versions": versions, "next": steps}


def _judges_and_prices(own: Project) -> dict[str, Any]:
    judges = {name: one.written() for name, one in own.config.judges.items() if name in ("default", "assistant")}
    local = judges.setdefault("default", {"local": {}}).get("local")
    if local is not None and not (find_spec("torch") and find_spec("transformers")):
        raise InputError(NO_JUDGE)
    if local and local.get("model") and (own.root / local["model"]).is_dir():
        local["model"] = str(own.root / local["model"])
    if "assistant" in judges and not judges["assistant"].keys() & {"openai", "bedrock"}:
        raise InputError("`assistant` writes the demo's answers, so it must be a `bedrock` or `openai` model")
    return {"judges": judges, "prices": {name: price.written() for name, price in own.config.prices.items()}}


def _opening(folder: Path, examples: int, judge: str, *, on_model: bool) -> Report:
    words = "come from the model named `assistant`" if on_model else "are scripted: no model writes them"
    return [
        Text(f"An HR assistant whose policies have no sick-leave document, in {folder}/", "strong"),
        Text(f"Its search is real. Its answers {words}. The {counted(examples, 'example')} are model-labelled."),
        Text(f"The judge is {judge}."),
        Text(f"It is not calibrated here, so {' and '.join(JUDGED)} are monitors: shown, but they cannot block."),
    ]


def _table(result: EvaluationResult) -> Table:
    names = ("key-fact", *JUDGED)
    rows: list[Sequence[Text | str]] = []
    for intent, grid in result.intents.items():
        cells = [grid.criteria[name] for name in names]
        shown = [
            Text(
                f"{cell.passed} of {cell.scored}" + (f", {counted(cell.error, 'error')}" if cell.error else ""),
                "bad" if cell.fail else "good" if cell.passed and not cell.error else "unsure",
            )
            for cell in cells
        ]
        rows.append([f"  {intent}", *shown])
    return Table(["  passed", *names], rows)


def _failures(project: Project, result: EvaluationResult) -> Report:
    """The first of each judged criterion."""
    runs = inspect(project, result.evaluation, RunFilter()).runs
    first: dict[str, str] = {}
    for run in runs:
        for one in run.problems:
            if one.criterion in JUDGED:
                first.setdefault(one.criterion, f"{run.example}, {one.criterion}: {one.reason}")
    return [Bullets(list(first.values()))] if first else []
