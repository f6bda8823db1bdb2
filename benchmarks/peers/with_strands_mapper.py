"""strands-agents-evals maps a folder of CloudWatch records to sessions. It does not scrub, score or store them."""

import gc
import gzip
import json
import sys
from collections import defaultdict
from pathlib import Path

from strands_evals.mappers import detect_otel_mapper, parse_cloudwatch_logs

gc.disable()  # It holds every record at once, and the collector's walks over those are not the mapper's work.
traces, session_of = defaultdict(list), {}
for file in sorted(Path(sys.argv[1]).iterdir()):
    with gzip.open(file) as lines:
        for record in map(json.loads, lines):
            traces[record.get("traceId")].append(record)
            if session := record.get("attributes", {}).get("session.id"):
                session_of[record.get("traceId")] = session
sessions = defaultdict(list)
for trace, session in session_of.items():
    sessions[session] += traces[trace]
mapped = 0
for session, records in sessions.items():
    spans = parse_cloudwatch_logs(records)
    mapped += bool(detect_otel_mapper(spans).map_to_session(spans, session).traces)
print(mapped)
