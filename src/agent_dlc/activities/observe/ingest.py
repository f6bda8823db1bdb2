"""The ingest stage: what one source has that is new goes into the store."""

import msgspec

from agent_dlc.activities.observe.reading import read_source
from agent_dlc.activities.observe.run import Run
from agent_dlc.adapters.sources import Source


class Ingested(msgspec.Struct):
    records: int
    quarantined: int


def ingest_source(run: Run, source: Source) -> Ingested:
    """What could not be read is added to `run.totals.failures`, after all that could be read is stored."""
    records = run.totals.records
    read, quarantined = records.read, records.quarantined
    read_source(run.writer, source, run.window)
    return Ingested(records.read - read, records.quarantined - quarantined)
