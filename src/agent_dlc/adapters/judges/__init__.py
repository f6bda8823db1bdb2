"""Judges: the models that judged checks ask. None loads a client, or makes a call, until a verdict is needed."""

from collections.abc import Mapping
from pathlib import Path

from agent_dlc.adapters.judges.agentcore import AgentCoreJudge
from agent_dlc.adapters.judges.bedrock import BedrockJudge
from agent_dlc.adapters.judges.client import Cache, RateLimitedClient
from agent_dlc.adapters.judges.openai import OpenAIJudge
from agent_dlc.checks.judged.base import Judge
from agent_dlc.config.evaluate import Price
from agent_dlc.config.services import JudgeSettings

__all__ = ["Cache", "Judges"]


class Judges:
    """Those of `dlc.yaml`, for one command. `root` is the folder of that file."""

    def __init__(
        self, settings: Mapping[str, JudgeSettings], prices: Mapping[str, Price], root: Path, cache: Cache
    ) -> None:
        self._settings, self._root, self._cache = settings, root, cache
        self._lines = {name: RateLimitedClient(name, one, prices) for name, one in settings.items()}
        self._made: dict[str, Judge] = {}

    def named(self, name: str) -> Judge | None:
        if name in self._settings and name not in self._made:
            self._made[name] = self._make(self._settings[name], self._lines[name])
        return self._made.get(name)

    @property
    def concurrency(self) -> int:
        return max((self._settings[name].concurrency for name in self._made), default=1)

    @property
    def spent(self) -> float:
        return sum(line.spent for line in self._lines.values())

    def _make(self, settings: JudgeSettings, line: RateLimitedClient) -> Judge:
        if settings.openai:
            return OpenAIJudge(settings.openai, line, self._cache)
        if settings.bedrock:
            return BedrockJudge(settings.bedrock, line, self._cache)
        if settings.agentcore:
            return AgentCoreJudge(settings.agentcore, line, self._cache)
        from agent_dlc.adapters.judges.local import LocalJudge

        model = settings.local.model if settings.local else None
        return LocalJudge(str(self._root / model) if model and (self._root / model).is_dir() else model)
