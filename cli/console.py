"""How every command talks: errors, exit statuses, and a standard output with only the result."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

import click

from modelviz.deep_stack import allow_deep_stack
from modelviz.gc_pause import count_as_old, paused_collector

CHECK_FAILED, FAILED, INTERRUPTED = 1, 2, 130
"""Exit statuses. The first is for what the user asked to check: a change, a NaN or a budget."""
_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]


@contextlib.contextmanager
def reporting_errors(debug: bool = False) -> Iterator[None]:
    """Turns any error into a short message and exit status 2."""
    allow_deep_stack()
    with contextlib.ExitStack() as restore:
        restore.enter_context(paused_collector())
        restore.callback(count_as_old)
        is_main = threading.current_thread() is threading.main_thread()
        for stop in _STOPS if is_main else ():  # So that Graphviz ends with us.
            if signal.getsignal(stop) != signal.SIG_IGN:  # As `nohup` leaves it.
                restore.callback(
                    signal.signal, stop, signal.signal(stop, signal.default_int_handler)
                )
        try:
            yield
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            print_error(error, debug)
            sys.exit(FAILED)


def print_error(error: Exception, debug: bool) -> str:
    """Prints an error as a user should read it, and returns that text."""
    from modelviz.targets.failures import explained

    click.echo(message := explained(error, debug), err=True)
    return message


def write_result(data: bytes) -> None:
    """Writes bytes to standard output unchanged."""
    click.echo(data, nl=False)
