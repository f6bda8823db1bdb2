"""The session model, and one reader per trace format.

`read_paths` is three layers, which a source of production records uses one by one: `read_records` turns bytes into
records, `read_record` says what a record holds, and `assemble` makes sessions of the fragments among them.
"""

from agent_dlc.traces.assemble import assemble
from agent_dlc.traces.formats import Noise, read_record
from agent_dlc.traces.formats.own import session_from_record, steps_from_records
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.jsontext import Record
from agent_dlc.traces.paths import read_paths, trace_files
from agent_dlc.traces.records import read_log_event, read_records
from agent_dlc.traces.session import Passage, Session, Step, Unreadable, Usage

__all__ = [
    "Fragment",
    "Noise",
    "Passage",
    "Record",
    "Session",
    "Step",
    "Unreadable",
    "Usage",
    "assemble",
    "read_log_event",
    "read_paths",
    "read_record",
    "read_records",
    "session_from_record",
    "steps_from_records",
    "trace_files",
]
