"""The `agent` and `parts` sections of `dlc.yaml`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from agent_dlc.files.code import FUNCTION
from agent_dlc.files.schema import Model, OneOrMore, Words, mistake

PartName = Literal["prompts", "tools", "model", "retrieval", "memory", "code"]
Seconds = Annotated[float, Field(gt=0, le=86_400)]

_KINDS = ("python", "command", "http", "agentcore")


class Exchange(Model):
    body: JsonValue = {"prompt": "{{text}}"}
    """The request, as JSON with placeholders."""
    answer: Words | None = None
    """Where the answer is in the reply, or in each event of a stream: a JMESPath."""
    done: Words | None = None
    """The name or data of the event that ends a stream. A stream without it broke off."""


class Http(Exchange):
    url: Annotated[str, Field(pattern=r"^https?://\S+$")]
    headers: dict[str, str] = {}
    """`${NAME}` is taken from the environment."""


class AgentCore(Exchange):
    arn: Annotated[str, Field(pattern=r"^arn:[\w-]+:bedrock-agentcore:[a-z0-9-]+:\d+:runtime/[\w-]+$")]
    qualifier: Annotated[str, Field(pattern=r"^\w+$")] = "DEFAULT"

    @property
    def region(self) -> str:
        return self.arn.split(":")[3]

    @property
    def log_group(self) -> str:
        return f"/aws/bedrock-agentcore/runtimes/{self.arn.rpartition('/')[2]}-{self.qualifier}"


class Traces(Model):
    otlp_port: Annotated[int, Field(ge=1, le=65_535)] | None = None
    """The loopback port to which the agent exports."""
    cloudwatch: OneOrMore[Words] | None = None
    """The log groups that hold its spans and their content."""
    wait: Seconds | None = None
    """How long a run's traces may take to arrive."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.otlp_port and self.cloudwatch:
            raise ValueError("give `otlp_port` or `cloudwatch`, not both")
        return self


class AgentSettings(Model):
    python: Annotated[str, Field(pattern=FUNCTION)] | None = None
    """`module:name`, imported from the folder of `dlc.yaml`."""
    command: Annotated[list[str], Field(min_length=1)] | None = None
    """A program and its arguments, run with no shell in the folder of `dlc.yaml`."""
    stdin: JsonValue = None
    """What the command reads, if not just the user's text."""
    http: Http | None = None
    agentcore: AgentCore | None = None
    version: Words | None = None
    """Any text, such as a commit or an image tag. Change it when an agent that runs elsewhere has changed."""
    timeout: Seconds = 300
    """For one turn."""
    traces: Traces | Literal[False] = Traces()
    side_effects: Literal["none", "sandboxed", "real"] = "real"
    """With `real`, only examples marked `safe` are run."""

    @field_validator("version", mode="before")
    @classmethod
    def _as_typed(cls, version: Any) -> Any:
        if isinstance(version, float):
            raise mistake("put the version in quotes: as numbers, 1.1 and 1.10 are the same")
        return version

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError("give exactly one of `python`, `command`, `http` and `agentcore`")
        if self.stdin is not None and not self.command:
            raise ValueError("`stdin` goes with `command`")
        return self

    def identity(self) -> dict[str, Any]:
        """What names the agent. Headers are left out, as they may hold secrets."""
        return self.model_dump(
            mode="json", include={*_KINDS, "stdin"}, exclude={"http": {"headers"}}, exclude_none=True
        )


class Part(Model):
    files: OneOrMore[Words] | None = None
    """Files, folders or globs, from the folder of `dlc.yaml`."""
    settings: dict[str, Any] = {}
