"""A probe as JSON: what programs read, and all that is needed to draw it again."""

from modelviz.ir.readings_file import saved_readings
from modelviz.ir.trace_file import PROBE_FORMAT, to_json
from modelviz.probing.findings import Findings
from modelviz.probing.rows import call_runs, record


def probe_json(findings: Findings) -> str:
    graph, readings = findings.graph, findings.readings
    fields = {
        "format": PROBE_FORMAT,
        "cause": findings.cause,
        "made_up": readings.made_up,
        "rows": [*map(record, call_runs(graph, readings))],
        "readings": saved_readings(readings),
    }
    return to_json(graph, fields)
