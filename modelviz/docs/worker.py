"""Traces one figure's model: `python -m modelviz.docs.worker REQUEST OUT.json`."""

import json
import sys

from modelviz.cli.console import reporting_errors
from modelviz.targets.tracing import trace_target

if __name__ == "__main__":
    with reporting_errors():
        trace_target(*json.loads(sys.argv[1])).save(sys.argv[2])
