"""Python imports this as it starts, in the script and in each process that the script launches."""

import contextlib
import importlib
import os
import sys

if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    ours = sys.modules.pop(__name__)
    try:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(__name__)  # The one that this one hides.
    finally:
        sys.modules.setdefault(__name__, ours)
        with contextlib.suppress(ModuleNotFoundError):  # A tool in another environment.
            importlib.import_module("modelviz.targets.scripts.listener").watch()
