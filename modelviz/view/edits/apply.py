"""Works out what the entries of an edits file do to one model."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from msgspec.structs import replace

from modelviz.errors import ModelvizError, naming
from modelviz.passes.idioms.conv import chain_parts, chained, short_name
from modelviz.passes.records import Item, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import stem
from modelviz.view.edits.finder import Finder
from modelviz.view.edits.grouping import add_groups, open_layers
from modelviz.view.edits.matcher import Matcher
from modelviz.view.edits.ports import check_port_entry, port_key
from modelviz.view.edits.records import UNTOUCHED, Edited, Entry, Touch


def apply_edits(entries: Sequence[Entry], matcher: Matcher) -> Edited:
    """Puts the groups into the matcher's tree. Later entries overrule earlier ones."""
    finder, touches, matched = matcher.finder, dict[str, Touch](), {}
    ports: dict[str, Touch] = {}
    for entry in entries:
        with naming(entry.place):
            found = {pattern: matcher.items(pattern) for pattern in entry.patterns}
            keys = _ports_matched(entry, [p for p in found if not found[p]], matcher)
            ids = _matched(entry, [*found.values()], finder)
        for table, names in ((touches, ids), (ports, keys)):
            table |= {name: replace(table.get(name, UNTOUCHED), **entry.changes) for name in names}
        matched[entry] = ids | keys
    touches = {k: touch for k, touch in touches.items() if touch != UNTOUCHED and k in finder.items}
    chains = _color_within_chains(touches, finder)
    gone = _give_boxes({k: touch for k, touch in touches.items() if k not in chains}, finder)
    for block in reversed(list(finder.root.walk())) if gone else ():
        if block.id not in gone and gone.issuperset(item.id for item in block.items()):
            touches[block.id] = Touch(hide=True)
            gone.add(block.id)
    if finder.root.id in gone:
        raise ModelvizError(f"{entries[-1].place}: everything is hidden. Hide less.")
    targets = {
        entry.place: (names | {chains[name] for name in names & chains.keys()}) - gone
        for entry, names in matched.items()
        if any(entry.changes.values()) and not entry.changes.get("hide")
    }
    return Edited(touches, targets, _differences(touches, finder), ports)


def _ports_matched(entry: Entry, patterns: list[str], matcher: Matcher) -> set[str]:
    """The keys of the ports that these patterns name."""
    named = [pattern for pattern in patterns if matcher.is_port(pattern)]
    for pattern in named:
        check_port_entry(entry, pattern)
    return {*map(port_key, named)}


def _matched(entry: Entry, matches: list[list[Item]], finder: Finder) -> set[str]:
    """The ids of its items; for a group, those of the new blocks."""
    if not entry.is_group:
        return {item.id for found in matches for item in found}
    groups = add_groups(finder, entry.changes["name"], matches) if all(matches) else []
    return {group.id for group in groups}


def _color_within_chains(touches: dict[str, Touch], finder: Finder) -> dict[str, str]:
    """A layer of Conv · BN · ReLU that gets only a colour stays in that box, which is told of it.

    Returns, by the id of each such layer, that of its chain.
    """
    chains = {}
    for name, touch in list(touches.items()):
        item = finder.items[name]
        for chain in finder.layers_around(item)[-1:] if touch == Touch(color=touch.color) else ():
            if (idiom := idiom_of(item)) and any(part is item for part in chain_parts(chain)):
                own = touches.get(chain.id, UNTOUCHED)
                colors = sorted({*own.layer_colors, (short_name(idiom), touch.color)})
                touches[chain.id], chains[name] = replace(own, layer_colors=(*colors,)), chain.id
    return chains


def _give_boxes(touches: Mapping[str, Touch], finder: Finder) -> set[str]:
    """Takes apart the layers that hold a touched item. Returns the ids of all that is hidden.

    Conv · BN · ReLU stays one box if its norm is hidden, and reads Conv · ReLU.
    """
    hidden = [finder.items[name] for name, touch in touches.items() if touch.hide]
    gone = {item.id for item in depth_first(hidden)}
    for name in touches.keys() - gone:
        open_layers(finder, finder.items[name])
    for layer in (layer for item in hidden for layer in finder.layers_around(item)[-1:]):
        parts = [part.idiom for part in chain_parts(layer) if part.idiom and part.id not in gone]
        if layer.idiom and any(part.role == layer.idiom.role for part in parts):
            layer.idiom = chained(parts)
    return gone


def _differences(touches: Mapping[str, Touch], finder: Finder) -> dict[str, Hashable]:
    """By id, what sets an item apart: its own touch, and those within it that single it out.

    A touch singles out if items of that name elsewhere lack it:

        layers.5.mlp renamed      layers.5 is unlike the other layers
        every shortcut renamed    a block that has one still makes a stage with those that don't
    """
    namesakes = defaultdict(list)
    stems = {stem(finder.items[name].title) for name in touches if name in finder.items}
    for item in (item for item in finder.items.values() if stems and stem(item.title) in stems):
        namesakes[stem(finder.place_of(item)), stem(item.title), not idiom_of(item)].append(item)
    within = defaultdict(set)
    for items in namesakes.values():
        is_uneven = len({touches.get(item.id) for item in items}) > 1
        for item in (item for item in items if is_uneven and item.id in touches):
            for block in finder.ancestors(item):
                within[block.id].add(touches[item.id])
    return {name: (touches.get(name), frozenset(within[name])) for name in {*touches, *within}}
