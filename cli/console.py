"""How every command talks: errors, progress, and standard output that carries only the result."""

import contextlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator

import click

from modelviz.errors import ModelvizError
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import GraphKind

DIFFERENT, FAILED, INTERRUPTED = 1, 2, 130
_DEEPEST_STACK = 12_000


@contextlib.contextmanager
def reporting_errors(debug: bool = False) -> Iterator[None]:
    """Turns any error into a short message and exit status 2."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_STACK))  # For deeply nested models.
    with contextlib.ExitStack() as restore:
        restore.enter_context(paused_collector())
        if threading.current_thread() is threading.main_thread():  # So that Graphviz ends with us.
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            restore.callback(signal.signal, signal.SIGTERM, before)
        try:
            yield
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            click.echo(explained(error, debug), err=True)
            sys.exit(FAILED)


def explained(error: Exception, debug: bool = False) -> str:
    """Our own errors are one message. A model's come with the user's frames only."""
    from modelviz.capture.request import error_message, user_frames

    if debug:
        return "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, ModelvizError):
        return f"Error: {error}"
    frames = [(f, line) for f, line in user_frames(error) if f.f_code.co_name != "_run_code"]
    lines = traceback.StackSummary.extract(iter(frames)).format()
    lines = ["Traceback (your code only; --debug shows all):\n", *lines] if lines else []
    if isinstance(error, SyntaxError):
        return "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
    hint = _failed_module(error) or ("" if lines else "\nAdd --debug to see where.")
    return f"{''.join(lines)}Error: {type(error).__name__}: {error_message(error)}{hint}"


def _failed_module(error: Exception) -> str:
    from modelviz.diagram import partial_diagram

    parts = partial.graph.walk() if (partial := partial_diagram(error)) else ()
    failed = [
        g for g in parts if g.kind == GraphKind.MODULE and g.path and any(n.error for n in g.nodes)
    ]
    return f"\nIt was raised in {failed[0].path}, a {failed[0].type}." if failed else ""


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Sends what a model prints, from Python or from C, to standard error."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except SystemExit as stop:
        raise ModelvizError(
            f"The target called sys.exit({stop.code!r}). "
            'Put its script part under `if __name__ == "__main__":`.'
        ) from stop
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def progress(doing: str) -> Iterator[None]:
    """On a terminal, shows what is going on and for how long, once it takes more than a moment."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def tick() -> None:
        while not done.wait(0.5):
            click.echo(f"\x1b[K{doing}… {time.monotonic() - start:.0f} s\r", err=True, nl=False)
        click.echo("\x1b[K", err=True, nl=False)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def write_result(data: bytes) -> None:
    """To standard output, as it is."""
    click.echo(data, nl=False)


def write_to(out: str, data: bytes) -> None:
    """`out` is a file, or - for standard output."""
    from modelviz.files import write_atomically

    if out == "-":
        write_result(data)
    else:
        write_atomically(out, data)
