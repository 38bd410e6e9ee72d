"""What a model's exception says, and which of the user's lines raised it."""

import re
import traceback
from types import FrameType

from modelviz.capture.sources import library_of_code, source_text


def gist(error: BaseException) -> str:
    """The first paragraph of the message, on one line."""
    return " ".join(error_message(error).split("\n\n")[0].split())


def error_message(error: BaseException) -> str:
    """Without the sentence in which JAX names our wrapper, by its path, for the user's function."""
    ours = r"The error occurred while tracing the function traced at .*? for \w+\. ?"
    return re.sub(ours, "", str(error)).strip()


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {gist(error)}".removesuffix(": ")


def user_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The user's part of a traceback, outermost first."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame, line) for frame, line in frames if not library_of_code(frame.f_code)]


def error_source(error: BaseException) -> str:
    frames = user_frames(error)
    return source_text(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else ""
