"""The manifest in the storage. Publishing sets its routes, and both sides add stops, which are never removed."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from agent_dlc.activities.release.manifest import Manifest
from agent_dlc.activities.release.publishing.layout import MANIFESTS, STANDARDS, Pointer, amend, document, load
from agent_dlc.adapters.storage import ObjectStore
from agent_dlc.standard.schema import DEFAULT, UNKNOWN
from agent_dlc.store.decisions import Stop, merged, restarted, stopped_among

Intents = dict[str, set[str]]
"""By decision."""


class Routing(Manifest):
    stopped: Intents
    """Of earlier decisions too, so that going back to one does not restart it."""
    lifted: Intents | None = None
    """Those of `stopped` that a restart has lifted. The first release did not write this."""


def read_routing(objects: ObjectStore, name: str) -> Routing | None:
    return load(objects, document(MANIFESTS, name), Routing)[0]


def stops_in(routing: Routing | None, pointer: Pointer | None) -> list[Stop]:
    """The pointer knows the agent of each decision."""
    if routing is None:
        return []
    agents = {one.decision: one.versions.agent for one in (pointer.releases if pointer else ())}
    agents[routing.id] = routing.versions.agent
    stops = [
        Stop(decision, intent, agents.get(decision), intent in (routing.lifted or {}).get(decision, ()))
        for decision, intents in routing.stopped.items()
        for intent in intents
    ]
    if routing.lifted is None:  # A rollout that runs in spite of a stop of its agent was restarted.
        running = (stop for stop in stops if stop.intent not in routing.stopped.get(routing.id, ()))
        return merged([*stops, *restarted(running, routing.id, routing.versions.agent)])
    return stops


def add_stops(objects: ObjectStore, name: str, stops: Sequence[Stop]) -> bool:
    """A standard that was never published stays so."""
    pointer, _ = load(objects, document(STANDARDS, name), Pointer)
    key = document(MANIFESTS, name)
    return amend(objects, key, Routing, lambda old: old and _routing(old, [*stops_in(old, pointer), *stops]))


def set_routes(
    objects: ObjectStore, manifest: Manifest, pointer: Pointer | None, stops: Sequence[Stop], *, restart: bool = False
) -> bool:
    def change(old: Routing | None) -> Routing:
        known = merged([*stops_in(old, pointer), *stops])
        return _routing(manifest, restarted(known, manifest.id, manifest.versions.agent) if restart else known)

    return amend(objects, document(MANIFESTS, manifest.standard), Routing, change)


def _routing(manifest: Manifest, stops: Sequence[Stop]) -> Routing:
    names = stopped_among(merged(stops), manifest.id, manifest.versions.agent, manifest.intents)
    routing = Routing(
        **{field: getattr(manifest, field) for field in Manifest.__struct_fields__},
        stopped=_by_decision([*stops, *(Stop(manifest.id, name) for name in names)]),
        lifted=_by_decision(stop for stop in stops if stop.lifted),
    )
    routes = routing.intents | {name: replace(routing.intents[name], traffic=0.0) for name in names}
    # Unlisted requests share the route of one of these intents, and so its stop.
    shared = any(routing.intents[name] == routing.unlisted for name in names & {UNKNOWN, DEFAULT})
    unlisted = replace(routing.unlisted, traffic=0.0) if shared else routing.unlisted
    return replace(routing, intents=routes, unlisted=unlisted)


def _by_decision(stops: Iterable[Stop]) -> Intents:
    intents: Intents = {}
    for stop in stops:
        intents.setdefault(stop.decision, set()).add(stop.intent)
    return intents
