"""The sections of `dlc.yaml` that name outside services: judges, the tracker, and where alerts go."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from agent_dlc.config.evaluate import MOST_AT_ONCE, Seconds
from agent_dlc.files.schema import Model, OneOrMore, Words, mistake

_KINDS = ("bedrock", "openai", "local", "agentcore")


class Chat(Model):
    model: Words
    temperature: Annotated[float, Field(ge=0, le=2)] | None = 0
    """Left out for a model that refuses it."""
    max_tokens: PositiveInt = 4096
    """In one reply."""
    max_characters: PositiveInt = 400_000
    """In one question. A longer one is an `error`, as nothing is shortened."""


class Bedrock(Chat):
    region: Words | None = None


class OpenAI(Chat):
    url: Annotated[str, Field(pattern=r"^https?://\S+$")]
    """What comes before `/chat/completions`."""
    key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    """The environment variable that holds the API key."""

    @model_validator(mode="after")
    def _no_credentials(self) -> Self:
        if "@" in urlsplit(self.url).netloc or "${" in self.url:
            raise mistake("put the key in an environment variable, and name that in `key_env`", "url")
        return self


class Local(Model):
    model: Words | None = None
    """A model's name, or its folder from that of `dlc.yaml`."""


class Evaluations(Model):
    region: Words | None = None


class JudgeSettings(Model):
    bedrock: Bedrock | None = None
    openai: OpenAI | None = None
    local: Local | None = None
    agentcore: Evaluations | None = None
    concurrency: Annotated[int, Field(ge=1, le=MOST_AT_ONCE)] = 4
    timeout: Seconds = 120
    """For one call."""
    attempts: Annotated[int, Field(ge=1, le=10)] = 4
    """For a call that is throttled or does not get through."""
    max_cost: PositiveFloat | None = None
    """No further call starts once this judge has cost this much in one command."""

    @model_validator(mode="before")
    @classmethod
    def _bare_kind(cls, data: Any) -> Any:
        """`local:` with nothing after it takes the defaults."""
        if not isinstance(data, dict):
            return data
        return {key: {} if key in _KINDS and value is None else value for key, value in data.items()}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError("give exactly one of `bedrock`, `openai`, `local` and `agentcore`")
        return self


def _base(url: str) -> str:
    if any(sign in url for sign in "@?#$"):
        raise mistake("give the address alone; the token goes in the environment variable that `token_env` names")
    return url.rstrip("/")


Url = Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$"), AfterValidator(_base)]
Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class ServiceSettings(Model):
    timeout: Seconds = 30
    """For one call."""
    lag: Seconds = 900
    """The longest that the tracker takes to list what it was sent. Nothing is sent again before that."""


class GitHub(ServiceSettings):
    repository: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
    url: Url = "https://api.github.com"
    token_env: Variable = "GITHUB_TOKEN"
    labels: OneOrMore[Annotated[Words, Field(max_length=50)]] | None = None


class Jira(ServiceSettings):
    url: Url
    project: Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]*$")]
    email: Words
    """Of the account that the token belongs to."""
    token_env: Variable = "JIRA_API_TOKEN"
    issue_type: Words = "Task"
    labels: OneOrMore[Annotated[str, Field(pattern=r"^\S{1,255}$")]] | None = None
    fields: dict[str, JsonValue] = {}
    """Further fields that the project requires."""
    close_with: Words | None = None
    """The transition that closes a ticket."""


class TrackerSettings(Model):
    github: GitHub | None = None
    jira: Jira | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.github is None) == (self.jira is None):
            raise mistake("give exactly one of `github` and `jira`")
        return self


Severity = Literal["critical", "warning"]
TOPIC, NAMESPACE = "DLC_ALERT_TOPIC", "DLC_METRICS_NAMESPACE"


class ChannelSettings(Model):
    type: Literal["slack", "webhook", "sns"]
    env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
    """The environment variable that holds the URL or the topic's ARN."""
    severities: list[Severity] = ["critical", "warning"]


class MetricSettings(Model):
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._/#:-]{0,254}$")] = "AgentDLC"
    region: Words | None = None


class AlertSettings(Model):
    app_url: Annotated[str, Field(pattern=r"^https?://[^\s<>|]+$")] | None = None
    channels: dict[str, ChannelSettings] = {}
    metrics: MetricSettings | None = None
    """Where in CloudWatch the rates go."""

    def hosted(self, environment: Mapping[str, str]) -> Self:
        """With the topic and the metrics that a deployed host is given, so that its alarm needs no setting."""
        channels, metrics = dict(self.channels), self.metrics
        if environment.get(TOPIC) and not any(channel.env == TOPIC for channel in channels.values()):
            channels[TOPIC] = ChannelSettings(type="sns", env=TOPIC)
        if namespace := environment.get(NAMESPACE):
            metrics = metrics or MetricSettings.model_construct(namespace=namespace)
        return self.model_copy(update={"channels": channels, "metrics": metrics})
