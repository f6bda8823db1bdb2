"""`dlc.yaml`, which says where things are. Its sections are defined in this package's modules."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from agent_dlc.config.evaluate import AgentSettings, Figures, Part, PartName, Price, RunnerSettings, WorkerSettings
from agent_dlc.config.observe import (
    DriftSettings,
    ObserveSettings,
    Privacy,
    Quality,
    Retention,
    ScheduleSettings,
    Sources,
)
from agent_dlc.config.services import AlertSettings, JudgeSettings, TrackerSettings
from agent_dlc.files.documents import read_yaml
from agent_dlc.files.schema import Model, Words, mistake
from agent_dlc.traces.names import TraceSettings

CONFIG = "dlc.yaml"


class Config(Model):
    agent: AgentSettings | None = None
    parts: dict[PartName, Part] = {}
    """What an agent version is made of."""
    runner: RunnerSettings = RunnerSettings()
    workers: WorkerSettings = WorkerSettings()
    judges: dict[str, JudgeSettings] = {}
    judge: JudgeSettings | None = None
    """Short for the judge named `default`."""
    prices: dict[str, Price] = {}
    """By model name, glob or `default`."""
    sources: Sources = None
    observe: ObserveSettings = ObserveSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    drift: DriftSettings = DriftSettings()
    alerts: AlertSettings = AlertSettings()
    tracker: TrackerSettings | None = None
    figures: Figures = {}
    quality: Quality = Quality()
    privacy: Privacy = Privacy()
    retention: Retention = None
    storage: Words | None = None
    """Where releases and backups go: `s3://BUCKET/PREFIX`, or a folder. `DLC_STORAGE` overrides it."""
    traces: TraceSettings = TraceSettings()

    @model_validator(mode="after")
    def _one_default_judge(self) -> Self:
        if self.judge and "default" in self.judges:
            raise mistake("`judge` is short for `default` under `judges`; give only one of them", "judge")
        return self

    @property
    def all_judges(self) -> dict[str, JudgeSettings]:
        return self.judges | ({"default": self.judge} if self.judge else {})


def load_config(path: Path) -> Config:
    source = read_yaml(path)
    return Config() if source.data is None else source.parse(Config)
