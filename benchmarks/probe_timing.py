"""Times one side of a probe's benchmark, in the form that `run.medians` reads."""

import gc
import json
import resource
import statistics
import time

ROUNDS = 3


def print_times(run):
    """Of a first call, and the median of `ROUNDS` more. Memory is the process's peak."""
    seconds = []
    for _ in range(1 + ROUNDS):
        gc.collect()
        start = time.perf_counter(), time.process_time()
        run()
        seconds.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    warm = map(statistics.median, zip(*seconds[1:], strict=True))
    print(json.dumps({"first": [*seconds[0], memory], "warm": [*warm, memory]}))
