"""Release decisions, each with its evidence and the lineage of its agent."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from agent_dlc.errors import InputError
from agent_dlc.standard.approval import Approval, all_approvals
from agent_dlc.store.decisions import Decision
from agent_dlc.store.evaluations import evaluation_times, evaluations
from agent_dlc.store.versions import Build, builds, terms_of
from agent_dlc.store.views import dated_decisions, stop_causes
from agent_dlc.web.visit import Visit

router = APIRouter()
DECISIONS_A_PAGE, ANCESTORS = 20, 5


@router.get("/releases")
def releases(visit: Visit, page: Annotated[int, Query(ge=1)] = 1, decision: str | None = None) -> Response:
    """With `decision`, the page that has it."""
    standard, approvals = visit.standard, []
    with suppress(InputError):  # The Standard page shows what is wrong with the file.
        approvals = all_approvals(visit.folder) if visit.folder else []
    with visit.project.workspace.read() as con:
        decided, built = dated_decisions(con, standard), builds(con)
        page = next((at // DECISIONS_A_PAGE + 1 for at, (_, one) in enumerate(decided) if one.id == decision), page)
        approved = {one.id for one in evaluations(con, standard) if one.approved}
        times = evaluation_times(con)
        shown = [
            (
                at,
                one,
                terms_of(con, one.versions.standard),
                stop_causes(con, one),
                # A pulled release comes without its evaluation, and was approved if it ships.
                _given(approvals, one, times.get(one.evaluation, at))
                if one.ships or one.evaluation in approved
                else [],
                _lineage(built, one.versions.agent),
            )
            for at, one in decided[(page - 1) * DECISIONS_A_PAGE : page * DECISIONS_A_PAGE]
        ]
    shipped = next((at for at, one in decided if one.ships), None)
    more = len(decided) > page * DECISIONS_A_PAGE
    return visit.page("releases.html", shown=shown, shipped=shipped, number=page, more=more)


def _given(approvals: Sequence[Approval], decision: Decision, evaluated: datetime) -> list[Approval]:
    """Each role's latest approval at the time of the evaluation, if it was of the decision's standard."""
    latest = {one.role: one for one in approvals if one.at.replace(tzinfo=one.at.tzinfo or UTC) <= evaluated}
    return [one for one in latest.values() if one.standard == decision.versions.standard]


def _lineage(built: Sequence[Build], version: str | None) -> list[Build]:
    """From the version back through its parents. Each is sought in earlier builds, as a version may be built twice."""
    lineage = []
    for build in reversed(built):
        if build.version == version:
            lineage.append(build)
            version = build.parent
    return lineage[:ANCESTORS]
