"""Release decisions, each with its evidence and the lineage of its agent."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Response

from agent_dlc.store.decisions import stopped_intents
from agent_dlc.store.versions import Build, builds
from agent_dlc.store.views import dated_decisions
from agent_dlc.web.visit import Visit

router = APIRouter()
DECISIONS_A_PAGE, ANCESTORS = 20, 5


@router.get("/releases")
def releases(visit: Visit, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    with visit.project.workspace.read() as con:
        decided, built = dated_decisions(con, visit.standard), builds(con)
        shown = [
            (at, one, stopped_intents(con, one), _lineage(built, one.versions.agent))
            for at, one in decided[(page - 1) * DECISIONS_A_PAGE : page * DECISIONS_A_PAGE]
        ]
    shipped = next((at for at, one in decided if one.ships), None)
    more = len(decided) > page * DECISIONS_A_PAGE
    return visit.page("releases.html", shown=shown, shipped=shipped, number=page, more=more)


def _lineage(built: Sequence[Build], version: str | None) -> list[Build]:
    """From the version back through its parents. Each is sought in earlier builds, as a version may be built twice."""
    lineage = []
    for build in reversed(built):
        if build.version == version:
            lineage.append(build)
            version = build.parent
    return lineage[:ANCESTORS]
