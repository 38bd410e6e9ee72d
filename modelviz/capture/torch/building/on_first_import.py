"""Building without weights when it is the factory itself that first imports PyTorch."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import PathFinder
from typing import Any


class _ImportHook:
    """An import finder that calls back once `import torch` has run."""

    def __init__(self, arrived: Callable[[], None]) -> None:
        self._arrived = arrived

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_tell(module: Any) -> None:
            del spec.loader.exec_module
            execute(module)
            if self in sys.meta_path:
                self._arrived()

        spec.loader.exec_module = execute_and_tell
        return spec


def build_awaiting_torch(make: Callable[[], Any]) -> Any:
    """Calls `make`, and spares the weights from the moment that it imports PyTorch, if it does."""
    if "torch" in sys.modules:
        return make()
    try:
        with ExitStack() as stack:

            def arrived() -> None:
                from modelviz.capture.torch.building.without_weights import without_weights

                stack.enter_context(without_weights())

            watch = _ImportHook(arrived)
            sys.meta_path.insert(0, watch)
            stack.callback(sys.meta_path.remove, watch)
            return make()
    except Exception:
        if "torch" not in sys.modules:
            raise
    from modelviz.capture.torch.building.without_weights import build

    return build(make)
