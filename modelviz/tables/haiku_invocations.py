"""Method invocations as a table, with the columns, filters and text of Haiku's `tabulate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pprint import pformat
from typing import Any

from tabulate import tabulate

_UNITS = ("B", "KB", "MB", "GB", "TB")


def _module(call: Any) -> str:
    lines = []
    for entry in call.call_stack:
        method = "" if entry.method_name == "__call__" else f".{entry.method_name}"
        lines.append(f"{entry.module.module_name} ({type(entry.module).__name__}{method})")
    return "\n └ ".join(lines)


def _owned_params(call: Any) -> str:
    """The module's own parameters, without its children's, the largest first."""
    details, rows = call.module_details, []
    for path, spec in details.params.items():
        owner, _, name = path.rpartition("/")
        if owner == details.module.module_name:
            rows.append((-spec.size, name, str(spec)))
    return "\n".join(f"{name}: {spec}" for _, name, spec in sorted(rows))


def _input(call: Any) -> str:
    positional = ", ".join(pformat(spec) for spec in call.args_spec)
    named = ", ".join(f"{name}={pformat(spec)}" for name, spec in call.kwargs_spec.items())
    return f"{positional}\n{named}" if named else positional


def _count(call: Any) -> str:
    return format(sum(spec.size for spec in call.module_details.params.values()), ",")


def _bytes(call: Any) -> str:
    count = sum(spec.size * spec.dtype.itemsize for spec in call.module_details.params.values())
    step = min((len(str(count)) - 1) // 3, len(_UNITS) - 1)
    return f"{Decimal(count).scaleb(-3 * step):.2f} {_UNITS[step]}"


_COLUMNS: dict[str, tuple[str, str, Callable[[Any], str]]] = {
    "module": ("Module", "left", _module),
    "config": ("Config", "left", lambda call: repr(call.module_details.module)),
    "owned_params": ("Module params", "left", _owned_params),
    "input": ("Input", "left", _input),
    "output": ("Output", "left", lambda call: pformat(call.output_spec)),
    "params_size": ("Param count", "right", _count),
    "params_bytes": ("Param bytes", "right", _bytes),
}
_FILTERS: dict[str, Callable[[Any], bool]] = {
    "has_output": lambda call: call.output_spec is not None,
    "has_params": lambda call: len(call.module_details.params) > 0,
}


class InvocationTable:
    """Formats calls with chosen columns and filters, or with Haiku's defaults for None.

    An unknown name raises a `ValueError`, as it does in Haiku.
    """

    def __init__(
        self,
        columns: Sequence[str] | None,
        filters: Sequence[str] | None,
        options: Mapping[str, Any] | None,
    ) -> None:
        self._columns = _chosen("column", _COLUMNS, [*_COLUMNS] if columns is None else columns)
        self._filters = _chosen("filter", _FILTERS, ["has_output"] if filters is None else filters)
        self._options = {"tablefmt": "grid"} if options is None else options

    def text(self, calls: Iterable[Any]) -> str:
        kept = [call for call in calls if all(keeps(call) for keeps in self._filters)]
        if not kept:
            return "No modules matching filters."
        return tabulate(
            [[cell(call) for _, _, cell in self._columns] for call in kept],
            headers=[header for header, _, _ in self._columns],
            colalign=[side for _, side, _ in self._columns],
            **self._options,
        )


def _chosen(noun: str, choices: dict[str, Any], names: Sequence[str]) -> list[Any]:
    if unknown := [name for name in names if name not in choices]:
        raise ValueError(f"Invalid {noun}(s) {unknown}, valid {noun}s {[*choices]}")
    return [choices[name] for name in names]
