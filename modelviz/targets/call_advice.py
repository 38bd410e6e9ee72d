"""Advice for the arguments that `--input` cannot give: weights, and whatever else takes code."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

from modelviz.capture.objects.signatures import left_open
from modelviz.targets.example_values import is_key_name

_MAKES = "(init|make|create|build|random|get|load)"
_MAKERS = (rf"{_MAKES}\w*_(param(eter)?s|weights)", r"init\w*")
"""The names of functions that make weights, the surest first."""
_KEY_MAKERS = {"jax": "{}.random.PRNGKey(0)", "jax.random": "{}.PRNGKey(0)"}


@dataclass(frozen=True)
class WrittenTarget:
    """A target such as `model.py:fn(depth=2)`, in the parts that the user wrote."""

    module: ModuleType
    name: str
    """With its file: `model.py:fn`."""
    call: str
    """`(depth=2)`, or nothing."""
    is_function: bool
    """Whether the call sets the model's own arguments, and not those of a class or factory."""

    def advice(self, settings: Sequence[str]) -> str:
        """Returns a sentence on how to give arguments such as `params=init()`."""
        if not self.is_function:
            return (
                "Return all the arguments from example_inputs() in the file, and give no --input."
            )
        written = self.call[1:-1].strip().removesuffix(",")
        target = f"{self.name}({', '.join(filter(None, [written, *settings]))})"
        quote = '"' if "'" in target else "'"
        return f"Write the target as {quote}{target}{quote}"

    def weights(self, argument: str) -> str:
        """Returns code for an argument's weights: the file's variable of that name, a call of its
        one evident init function, or else `...`."""
        names = vars(self.module)
        if isinstance(names.get(argument), dict | list | tuple):
            return argument
        own = [
            name
            for name, value in names.items()
            if callable(value) and getattr(value, "__module__", "") == self.module.__name__
        ]
        kind = re.sub(r"_?(param(eter)?s|weights)_?", "", argument)  # As "lora" in lora_params.
        for pattern in (f"init_{argument}", *[rf"{_MAKES}_{kind}\w*"] * bool(kind), *_MAKERS):
            if len(found := [name for name in own if re.fullmatch(pattern, name)]) == 1:
                return self._call_of(found[0])
        return "..."

    def without_values(self, setting: str) -> str:
        """Returns `params=jax.eval_shape(init, key)` for `params=init(key)`, or nothing."""
        name, _, code = setting.partition("=")
        function, _, rest = code.partition("(")
        is_of_key = rest == f"{self._key()})" and rest.startswith("jax.")
        return f"{name}=jax.eval_shape({function}, {rest}" * is_of_key

    def _call_of(self, function: str) -> str:
        """Returns a call with a random key where it needs one, and `...` for all else it needs."""
        parts = []
        for position, (name, must) in enumerate(left_open(getattr(self.module, function)).items()):
            if must and is_key_name(name):
                parts.append(f"{name}={self._key()}" if position else self._key())
            elif must:
                parts.append(f"{name}=...")
        return f"{function}({', '.join(parts)})"

    def _key(self) -> str:
        """Returns code for a random key, by the name that the file has imported JAX under."""
        for name, value in vars(self.module).items():
            if inspect.ismodule(value) and value.__name__ in _KEY_MAKERS:
                return _KEY_MAKERS[value.__name__].format(name)
        return "..."
