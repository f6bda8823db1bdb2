"""Which span attributes hold each fact about a session. This is `traces:` in `dlc.yaml`."""

from agent_dlc.files.schema import Model, OneOrMore, Words


class Attributes(Model):
    """The span or resource attributes that hold each fact. The first that a trace has wins."""

    session: OneOrMore[Words] = (
        "session.id",
        "gen_ai.conversation.id",
        "traceloop.association.properties.session_id",
        "traceloop.association.properties.thread_id",
        "gcp.vertex.agent.session_id",
    )
    user: OneOrMore[Words] = (
        "user.id",
        "enduser.id",
        "traceloop.association.properties.user_id",
        "langfuse.user.id",
        "langsmith.metadata.user_id",
        "ai.telemetry.metadata.userId",
    )
    intent: OneOrMore[Words] = ("dlc.intent",)
    agent_version: OneOrMore[Words] = ("dlc.agent_version", "gen_ai.agent.version")
    feedback: OneOrMore[Words] = ("dlc.feedback", "user.feedback")


class TraceSettings(Model):
    attributes: Attributes = Attributes()
