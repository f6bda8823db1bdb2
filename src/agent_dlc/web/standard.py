"""The standard as its owner reads it: what it asks, who approved it, which scorers may block, and what changed."""

from collections.abc import Sequence
from itertools import dropwhile

from fastapi import APIRouter, HTTPException, Response

from agent_dlc.activities.define.audit import audit_scorers
from agent_dlc.activities.define.calibration_status import calibration_statuses
from agent_dlc.files.documents import to_yaml
from agent_dlc.reports.drafting import describe
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.standard import Standard
from agent_dlc.standard.approval import approvers, current_approvals
from agent_dlc.standard.diff import changes, loosened
from agent_dlc.standard.schema import TIERS
from agent_dlc.store.evaluations import Evaluation, evaluations
from agent_dlc.store.versions import terms_of
from agent_dlc.store.views import standard_versions
from agent_dlc.web.visit import Visit

router = APIRouter()


@router.get("/standard")
def standard(visit: Visit, since: str | None = None) -> Response:
    """`since` is the version that it is compared with. Default: the last other one that was scored."""
    if visit.folder is None:
        return visit.page("standard.html", terms=None)
    scorers = visit.project.scorers(visit.folder)
    current, terms = scorers.standard, scorers.standard.terms
    with visit.project.workspace.read() as con:
        earlier = [one for one in standard_versions(con, current.name) if one != current.version]
        if since and since not in earlier:
            raise HTTPException(404, f"This standard has no earlier version {since}.")
        since = since or next(iter(earlier), None)
        old = terms_of(con, since) if since else terms
        evaluated = evaluations(con, current.name)
    later = list(dropwhile(lambda one: one.versions.standard != since, evaluated))
    removed, edited = _example_changes(current, later or evaluated)
    given, audit, calibrations = (
        current_approvals(current, *scorers.versions),
        audit_scorers(scorers),
        calibration_statuses(scorers),
    )
    trusted = {name for name, one in audit.criteria.items() if one.passed}
    trusted |= {name for name, one in calibrations.items() if one.state == "calibrated"}
    return visit.page(
        "standard.html",
        current=current,
        terms=terms,
        versions={"standard": current.version, "test_set": current.test_set_version, "scorers": scorers.version},
        tiers={tier: [one for one in scorers.all if one.criterion.tier == tier] for tier in TIERS},
        checks={one.id: to_yaml(one.check) for one in terms.criteria},
        approvals={role: given.get(role) for role in approvers(current)},
        audits=audit.criteria,
        calibrations=calibrations,
        untrusted=[one.id for one in terms.criteria if one.blocking and one.id not in trusted],
        earlier=earlier,
        since=since,
        changes=[(describe(one), one) for one in changes(old, terms)],
        loosened=[*loosened(old, terms), *removed],
        edited=edited,
    )


def _example_changes(current: Standard, evaluated: Sequence[Evaluation]) -> tuple[list[str], list[str]]:
    """The examples that these evaluations had and the test set lacks; and those added or edited since the first."""
    kinds = {
        name: "regression case" if name in one.cases else "golden example" for one in evaluated for name in one.examples
    }
    removed = [f"the {kind} {name} was removed" for name, kind in kinds.items() if name not in current.examples]
    if (first := next((one.examples for one in evaluated if not one.filtered), None)) is None:
        return removed, []
    return removed, [
        f"the example {name} was {'edited' if name in first else 'added'}"
        for name, example in current.examples.items()
        if first.get(name) != content_hash(example.written())
    ]
