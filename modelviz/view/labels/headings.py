"""The title of the figure or of a panel, and the lines under it."""

import textwrap
from collections import Counter
from collections.abc import Hashable, Sequence

from modelviz.ir.measure import count_text, weights_of
from modelviz.ir.traverse import error_in
from modelviz.passes.records import Block, Role, Step, block_of, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import is_call, is_method, is_sum
from modelviz.view.choosing.choice import Sheet
from modelviz.view.containers import has_unseen_wrapper
from modelviz.view.kinds import attends_both_ways, has_residual_sum, is_sublayer
from modelviz.view.labels.learning import panel_note, state_of, trainable_share
from modelviz.view.labels.names import class_of, is_entry, module_around, name_of
from modelviz.view.labels.phrases import joined
from modelviz.view.labels.sharding import mesh_line
from modelviz.view.labels.where import keeps_shape
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

_REMARK_WIDTH, _REMARK_LINES = 120, 5
_UNUSED = 0.02
"""Above this share, parameters that no op reads would keep the boxes' counts from adding up."""
_MOST_NAMED = 2
"""Panels that differ in more boxes than this must be compared by eye."""
_Change = tuple[str, int, int, int, int]
"""What was done, and the range of boxes in one panel and in the other."""


def figure_heading(outermost: tuple[Slot, ...], outline: Outline) -> list[str]:
    """`outermost` holds the first slot that is open, if one is."""
    root, overlay, prints = outline.root, outline.overlay, outline.wishes.prints
    count = outline.params(root) * prints.params
    models = [slot.first for slot in outermost if slot.level == 0]
    kind = root.type or next((m.type for m in models if isinstance(m, Block) and is_call(m)), "")
    size = f"{count_text(count)} parameter{'s' * (count > 1)}" * (count > 0)
    size += " before the failure" * bool(size and error_in(outline.given))
    idle = _idle_params(outline)
    unused = count - sum({k: n for step in outline.steps for k, n in step.weights.items()}.values())
    is_plain = not (overlay.is_diff or outline.wishes.focus or error_in(outline.given))
    facts = joined(
        kind * (prints.classes and kind.lower() != root.title.lower()),
        "" if overlay.is_diff else size,  # A diff's notes have the totals of both versions.
        trainable_share(outline) * prints.params,
        f"{count_text(unused)} of them not used" * (unused > _UNUSED * count > 0 and is_plain),
        f"{count_text(count - idle)} active" * (0 < idle < count and not overlay.is_diff),
        ", ".join(f"{name} = {value}" for name, value in root.dimensions.items()),
    )
    return [
        root.title,
        facts * prints.title,
        *filter(None, [mesh_line(outline)]),
        *overlay.notes,
    ]


def footnote(outline: Outline) -> tuple[str, ...]:
    """The lines of what capture has remarked, such as that it saw only one path."""
    return (*textwrap.wrap(outline.root.remark, _REMARK_WIDTH, max_lines=_REMARK_LINES),)


def _idle_params(outline: Outline) -> int:
    """The parameters of the experts that a token does not meet, each once. Of a model that has
    such experts, also those of the layers that did not run."""
    blocks = filter(None, map(block_of, depth_first([outline.root])))
    active = {
        frozenset(weights_of(block).items()): int(fact.value)
        for block in blocks
        for fact in (block.idiom.facts if block.idiom else ())
        if fact.name == "active"
    }
    if not (idle := sum(sum(dict(weights).values()) - n for weights, n in active.items())):
        return 0
    counted = {name for weights in active for name, _ in weights}
    counted |= {name for step in outline.steps for name in step.weights}
    return idle + sum(n for name, n in weights_of(outline.root).items() if name not in counted)


def panel_heading(sheet: Sheet, others: list[Sheet]) -> list[str]:
    """If another panel shows the same class, it says how it differs from the most used."""
    slot, block = sheet.top.slot, sheet.top.slot.first
    assert isinstance(block, Block)
    name = name_of(slot)
    kind = "" if is_method(block) and name else _called(slot)
    idiom = block.idiom.name if block.idiom else ""
    idiom = "attention" if sheet.variants and attends_both_ways(slot.uses, slot.outline) else idiom
    is_numbered = is_entry(block.title) and not (idiom and name == block.title and "." not in name)
    what = idiom if idiom.startswith(kind or idiom) else kind  # As in "Linear + LoRA".
    names = [what or kind, idiom, name * (not kind)] if is_numbered else [name, what or kind]
    names = [name, kind or idiom] if slot.touch.name else names
    title, *lines = [*filter(None, names)] or [_names_of_uses(slot)]
    idle = title.lower(), kind.lower() * (not slot.outline.wishes.prints.classes)
    lines = [line for line in lines if line.lower() not in idle]
    twins = [other for other in others if kind and _called(other.top.slot) == kind]
    usual = max(twins, key=lambda twin: len(twin.top.slot.uses), default=sheet)
    differences = _difference(usual, sheet) or _occasion(usual, sheet) if usual is not sheet else []
    line = "".join(
        _place(sheet, twins) or differences or _plain_shortcut(sheet, twins) or lines[-1:]
    )
    line = joined(line, panel_note(slot, (other.top.slot for other in others)))
    return [title, *filter(None, (line, _surroundings(slot)))]


def _surroundings(panel: Slot) -> str:
    """As in "wrapped in GroupNorm, 2 Conv, residual", if a wrapper that is drawn nowhere has
    these layers around each use."""
    if not has_unseen_wrapper(panel):
        return ""
    outline = panel.outline

    def layers_of(block: Block) -> tuple[str, ...]:
        steps = (item for item in outline.items(block) if isinstance(item, Step))
        return tuple(idiom.name if (idiom := idiom_of(step)) else step.title for step in steps)

    around = [outline.blocks_around(use)[0] for use in panel.uses]
    layers, *others = {*map(layers_of, around)}
    if others or not layers:
        return ""
    if layers[-1] == "add" and all(_adds_its_input(block, outline) for block in around):
        layers = *layers[:-1], "residual"
    counts = Counter(layers).items()
    return "wrapped in " + ", ".join(f"{n} {name}".removeprefix("1 ") for name, n in counts)


def _adds_its_input(block: Block, outline: Outline) -> bool:
    span = outline.span(block)
    first, last = ({source for source, _ in outline.entering[n]} for n in (span[0], span[-1]))
    return not first.isdisjoint(last)


def _called(slot: Slot) -> str:
    """Its class, with the method if that is not the usual one."""
    block, kind = slot.first, class_of(slot)
    if isinstance(block, Block) and block.method and kind == block.type and not is_method(block):
        return f"{kind}.{block.method}"
    return kind


def _names_of_uses(slot: Slot) -> str:
    names = [*dict.fromkeys(use.title for use in slot.uses)]
    is_few = len(names) == _MOST_NAMED and all(name.isidentifier() for name in names)
    return ", ".join(names) if is_few else "block"


def _place(sheet: Sheet, twins: list[Sheet]) -> list[str]:
    """As in "in decoder", if each of the panels of its class serves a module of its own."""
    if not twins[1:] or not all(twin.top.slot.uses[1:] for twin in twins):
        return []
    uses, outline = [use for twin in twins for use in twin.top.slot.uses], sheet.top.slot.outline
    places = {twin: module_around(twin.top.slot.uses, uses, outline) for twin in twins}
    return [f"in {places[sheet]}"] * all(places.values())


def _plain_shortcut(sheet: Sheet, twins: list[Sheet]) -> list[str]:
    """For a block that adds its input as it is, beside the one form that projects it first."""
    slot, others = sheet.top.slot, [twin.top.slot for twin in twins if twin is not sheet]
    if len(others) != 1 or not has_residual_sum(slot):
        return []
    sums = [[box for box in one.children if is_sum(box.first)] for one in (slot, *others)]
    is_projected = [*map(len, sums)] == [1, 1] and not has_residual_sum(others[0])
    steps = (step for box in sums[0] for step in box.steps)
    is_plain = not any(step.routes or "alpha" in step.facts for step in steps)
    return ["with identity shortcut"] * (is_projected and is_plain)


def _occasion(usual: Sheet, sheet: Sheet) -> list[str]:
    """Where it takes the place of the usual block, if the two differ in too much to list."""
    own, theirs = ({*map(keeps_shape, one.top.slot.uses)} for one in (sheet, usual))
    if (own, theirs) == ({False}, {True}):
        return ["where the shape changes"]
    first, *others = sheet.top.slot.uses
    return [f"as {first.title}"] * (not others and is_entry(first.title))


def _difference(usual: Sheet, sheet: Sheet) -> list[str]:
    """As in "with shortcut" or "without residual", if there is little to say."""
    theirs, own = list(usual.top.boxes()), list(sheet.top.boxes())
    usual_idiom, idiom = (idiom_of(one.top.slot.first) for one in (usual, sheet))
    if usual_idiom and idiom and usual_idiom.name != idiom.name:
        return [idiom.name]
    old, new = [*map(_layer_name, theirs)], [*map(_layer_name, own)]
    named = ([(_layer_name(s), name_of(s)) for s in slots] for slots in (theirs, own))
    changes = min(_changes(*named), _changes(old, new), key=_changed_count)
    lacked = _main_boxes([slot for _, a, b, _, _ in changes for slot in theirs[a:b]])
    added = _main_boxes([slot for *_, c, d in changes for slot in own[c:d]])
    taken = {"", *map(name_of, own)}
    fewer = [_layer_name(slot) if name_of(slot) in taken else name_of(slot) for slot in lacked]
    fewer = ["projection shortcut" if name == "shortcut" else name for name in fewer]
    more = [*map(_layer_name if fewer else _added_name, added)]
    apart = sheet.top.slot.outline.wishes.edited.apart
    is_edited = apart.get(usual.top.slot.id) != apart.get(sheet.top.slot.id)
    if not (changes or is_edited):
        if state_of(usual.top.slot) != state_of(sheet.top.slot):
            return []
        pairs = list(zip(theirs, own, strict=True))
        if unlike := [b for a, b in pairs if state_of(a) != state_of(b) != ""]:
            told = (f"{name_of(b) or _layer_name(b)} {state_of(b)}" for b in unlike)
            return [
                f"with {', '.join(told) if len(unlike) <= _MOST_NAMED else 'other layers frozen'}"
            ]
        odd = [name_of(b) or _layer_name(b) for a, b in pairs if a.children and a.key != b.key]
        scales = [(a.first, b.first) for a, b in pairs if a.first.title in ("mul", "div")]
        patterns = sheet.top.slot.outline.patterns
        odd += ["scale"] * any(
            a.settings != b.settings and not patterns.differ_in_numbers([a, b]) for a, b in scales
        )
        if (
            not odd
            and name_of(usual.top.slot) != name_of(sheet.top.slot) != ""
            and not is_entry(sheet.top.slot.first.title)
        ):
            return []  # Its name tells it apart.
        if _turns(usual) != _turns(sheet):
            return ["on transposed axes" if _turns(sheet) > _turns(usual) else "on other axes"]
        if not odd:
            return ["with other settings"]
        return [
            f"with {'other' if odd[1:] or odd[0].endswith('s') else 'another'} {', '.join(odd)}"
        ]
    if {*fewer} & {*new} or {*more} & {*old}:  # Another layer is called so too.
        return []
    more, fewer = [*dict.fromkeys(more)], [*dict.fromkeys(fewer)]
    parts = [f"with {' and '.join(more)}"] * bool(more) + [f"without {' or '.join(fewer)}"] * bool(
        fewer
    )
    return parts[:1] if len(more + fewer) <= _MOST_NAMED else []


def _turns(sheet: Sheet) -> frozenset[str]:
    """The transposes in it that have no box."""
    return frozenset().union(*(s.first.turns for s in sheet.opened))


def _main_boxes(slots: list[Slot]) -> list[Slot]:
    """A sublayer is told by its attention or its MLP. Its norm, gate and sum go without saying."""
    sublayers = [*filter(is_sublayer, slots)]
    others = (slot.first for slot in slots if slot not in sublayers)
    are_minor = all(
        idiom.role == Role.NORM if (idiom := idiom_of(other)) else other.title in ("add", "mul")
        for other in others
    )
    return sublayers if sublayers and are_minor else slots


def _changes(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[_Change]:
    from difflib import SequenceMatcher  # Most figures have no two panels of one class.

    return [c for c in SequenceMatcher(None, old, new).get_opcodes() if c[0] != "equal"]


def _changed_count(changes: list[_Change]) -> int:
    return sum(b - a + d - c for _, a, b, c, d in changes)


def _added_name(slot: Slot) -> str:
    """As in "Conv shortcut": a block with a plain residual has a shortcut too."""
    name, idiom = name_of(slot), idiom_of(slot.first)
    if name and idiom and idiom.name.lower() not in name.lower():
        return f"{idiom.name} {name}"
    return name or _layer_name(slot)


def _layer_name(slot: Slot) -> str:
    idiom, title = idiom_of(slot.first), slot.first.title
    if idiom:
        return joined(idiom.name, *idiom.then)
    return class_of(slot) or {"add": "residual"}.get(title, title)
