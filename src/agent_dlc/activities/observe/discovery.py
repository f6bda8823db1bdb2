"""Leads that are learnt from stored production: exceptions to rules that the standard lacks, rejected writes, loops."""

import logging
from collections.abc import Iterable

from agent_dlc.activities.define.discover.exceptions import Offence, leads_in
from agent_dlc.activities.define.discover.profile import profile_of
from agent_dlc.activities.define.discover.rules import propose
from agent_dlc.activities.observe.run import Run
from agent_dlc.checks import intent_of
from agent_dlc.store.findings import DISCOVERED, Discovered, ProposedRule, save_discovered
from agent_dlc.store.production import newest_records
from agent_dlc.traces import Session

SAMPLE, FEWEST_SESSIONS = 1000, 30
MOST_WAITING = 3
"""Of each kind. The next lead opens when one of these has been reviewed."""

log = logging.getLogger(__name__)


def discover_leads(run: Run) -> None:
    """Call it after the alerts are sent. Leads decide nothing, so a failure here is only logged."""
    if not (run.full and run.config.observe.discover):
        return
    try:
        _discover(run)
    except Exception as error:
        log.warning("no leads were discovered in this run: %s", error, exc_info=True)


def _discover(run: Run) -> None:
    with run.workspace.read() as con:
        newest = newest_records(con, run.standard, SAMPLE)
    if len(newest) < FEWEST_SESSIONS:
        return
    sessions = [Session.from_json(record) for record, _ in newest]
    uncaught = {one.session: one for one, (_, accepted) in zip(sessions, newest, strict=True) if accepted}
    standard, profile, masker = run.scorers.standard, profile_of(sessions), run.project.masker()

    def members(offences: Iterable[Offence]) -> dict[str, tuple[str, str | None]]:
        return {
            one.session: (
                intent_of(standard.terms, session),
                None if one.step is None else session.steps[one.step].name,
            )
            for one in offences
            if (session := uncaught.get(one.session))
        }

    found = []
    for one in propose(sessions, profile, run.scorers):
        # A lead outlives its sessions, so its rule must not quote a personal value.
        if one.broken and masker.value([one.says, one.check]) == [one.says, one.check]:
            rule = ProposedRule(one.says, one.check, one.dimension, one.applies, one.broken)
            found.append(Discovered("exception", None, members(one.exceptions), rule))
    for lead in leads_in(sessions, profile):
        found += [Discovered(kind, lead.subject, members(lead.exceptions)) for kind in DISCOVERED if kind == lead.kind]
    with run.writer.lock(), run.workspace.write() as con:
        save_discovered(con, standard, [one.session for one in sessions], found, MOST_WAITING)
