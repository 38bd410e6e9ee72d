"""A stand-in for `dot -Tplain`, run as a program: the Graphviz inside pygraphviz's wheel.

It holds the GIL, cannot be interrupted and can crash, so it never runs in the user's process.
Each line of standard input is a graph. The argument is the seconds that one may take, so that the
program ends by itself if the process that waits for it is killed.

Given `FONTS` as well, it first prints the fonts' widths, as one line of JSON. It would otherwise be
idle while the command reads its model.
"""

import contextlib
import signal
import sys

NO_LIBRARY = 71
FONTS = "--fonts"

if __name__ == "__main__":
    if FONTS in sys.argv:
        with contextlib.suppress(ImportError):  # The command will then read them itself.
            import json

            from modelviz.layout.font_widths import read_widths

            print(json.dumps(read_widths()), end="")
        print(flush=True)
    try:
        import pygraphviz
    except ImportError as error:
        print(error, file=sys.stderr)
        sys.exit(NO_LIBRARY)
    alarm = getattr(signal, "alarm", int)  # Windows has none.
    for source in sys.stdin:
        alarm(int(sys.argv[1]))
        sys.stdout.buffer.write(pygraphviz.AGraph(string=source).draw(format="plain", prog="dot"))
        sys.stdout.buffer.flush()
        alarm(0)
