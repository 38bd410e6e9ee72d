"""Works out what the entries of an edits file do to one model."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from modelviz.errors import ModelvizError, naming, suggestion
from modelviz.passes.idioms.conv import chain_parts, chained
from modelviz.passes.records import Block, Item, idiom_of
from modelviz.passes.regroup import depth_first, rebuilt
from modelviz.passes.vocabulary import stem
from modelviz.view.edits.finder import Finder
from modelviz.view.edits.folds import wrap_folds
from modelviz.view.edits.grouping import add_groups, open_layers
from modelviz.view.edits.records import UNTOUCHED, Edited, Entry, Touch
from modelviz.view.paths import Modules


def edited(
    root: Block,
    entries: Sequence[Entry],
    modules: Modules,
    other_trees: Callable[[], Iterable[Block]],
) -> tuple[Block, Edited]:
    """The tree with the groups in it, and the touches. Later entries overrule earlier ones.

    A pattern may match nothing in `root`, if it does in one of the trees that other views draw.
    """
    if not entries:
        return root, Edited()
    finder = _finder(root, modules)
    touches: dict[str, Touch] = {}
    targets = {}
    for entry in entries:
        with naming(entry.place):
            for pattern in (pattern for pattern in entry.patterns if not finder.find(pattern)):
                if wrap_folds(finder, pattern):
                    finder = Finder(finder.root, modules)
                else:
                    _check(pattern, finder, (_finder(tree, modules) for tree in other_trees()))
            matches = [finder.find(pattern) for pattern in entry.patterns]
            items: Sequence[Item] = [item for found in matches for item in found]
            if entry.is_group:
                items = add_groups(finder, entry.changes["name"], matches) if all(matches) else []
                finder = Finder(finder.root, modules)
        for item in items:
            touches[item.id] = touches.get(item.id, UNTOUCHED)._replace(**entry.changes)
        targets[entry.place] = items
    touches = {name: touch for name, touch in touches.items() if touch != UNTOUCHED}
    hidden = [finder.items[n] for n, touch in touches.items() if touch.hide and n in finder.items]
    gone = {item.id for item in depth_first(hidden)}
    for name in (name for name in touches if name not in gone and name in finder.items):
        open_layers(finder, finder.items[name])
    for layer in {b.id: b for item in hidden for b in finder.layers_around(item)[-1:]}.values():
        _shorten_chain(layer, gone)
    if all(step.id in gone for step in finder.root.all_nodes()):
        raise ModelvizError(f"{entries[-1].place}: everything is hidden. Hide less.")
    shown = {k: {item.id for item in items} & touches.keys() - gone for k, items in targets.items()}
    shown = {place: ids for place, ids in shown.items() if ids}
    return finder.root, Edited(touches, shown, _apart(finder, touches))


def _finder(root: Block, modules: Modules) -> Finder:
    """For a copy of the tree, which may be changed."""
    return Finder(rebuilt(root, lambda block: block), modules)


def _apart(finder: Finder, touches: dict[str, Touch]) -> dict[str, Hashable]:
    """Each touch; and for the blocks around an item, the touches that its like elsewhere lacks."""
    alike = defaultdict(list)
    for item in finder.items.values() if touches else ():
        alike[stem(finder.place_of(item)), stem(item.title), idiom_of(item) is None].append(item)
    within = defaultdict(set)
    for items in (items for items in alike.values() if len({touches.get(i.id) for i in items}) > 1):
        for item in (item for item in items if item.id in touches):
            for block in finder.around(item):
                within[block.id].add(touches[item.id])
    return {name: (touches.get(name), frozenset(within[name])) for name in {*touches, *within}}


def _check(pattern: str, finder: Finder, others: Iterable[Finder]) -> None:
    """Raises, unless another view has what the pattern names."""
    if not any(other.find(pattern) or wrap_folds(other, pattern) for other in others):
        raise ModelvizError(f"{pattern!r} matches nothing. {suggestion(pattern, finder.names())}")


def _shorten_chain(layer: Block, gone: set[str]) -> None:
    """Conv · BN · ReLU reads Conv · ReLU when its norm is hidden."""
    parts = [part.idiom for part in chain_parts(layer) if part.idiom and part.id not in gone]
    if layer.idiom and any(part.role == layer.idiom.role for part in parts):
        layer.idiom = chained(parts)
