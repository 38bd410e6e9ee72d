"""Finds what an edit's `match` names: a module as `--expand` does, or what a figure calls a box.

self_attn, layers.3, Linear     modules, by path, name or class
input_ids, rotary embedding     an input, an idiom, an op or a weight, in any case
mlp/SiLU, output/logits         such a thing directly in that module, or among the outputs
"""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from modelviz.ir.measure import weights_of
from modelviz.ir.traverse import ancestors, parent_map
from modelviz.passes.idioms.conv import chain_parts, short_name
from modelviz.passes.records import Block, Group, Idiom, Item, Step, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import is_end
from modelviz.view.labels.own_names import name_by_weights
from modelviz.view.labels.phrases import facts_lines, joined, last_name, series_phrase
from modelviz.view.paths import Modules, path_ends_with


class Finder:
    def __init__(self, root: Block, modules: Modules) -> None:
        """`modules` are those of the whole trace, of which `root` may lack some."""
        self.root, self._modules = root, modules
        self._keys: dict[tuple[str, Idiom | None], tuple[str, ...]] = {}
        """By an item's id and idiom. A group that changes what a layer holds takes its idiom."""
        self.reindex()

    def reindex(self) -> None:
        """Must follow a change to the tree."""
        self.parents = parent_map(self.root)
        self.items = {item.id: item for item in depth_first(self.root.items())}
        vars(self).pop("_named", None)

    @cached_property
    def _named(self) -> dict[str, list[Item]]:
        found = defaultdict(list)
        for item in self.items.values():
            if (key := (item.id, idiom_of(item))) not in self._keys:
                self._keys[key] = _keys(*names_of(item))
            for name in self._keys[key]:
                found[name].append(item)
        return found

    def find(self, pattern: str) -> list[Item]:
        """The outermost items that match. What has no box of its own counts only if all is so."""
        ids = (module.id for module in self._modules.find(pattern))
        modules = [self.items[name] for name in ids if name in self.items]
        named = [item for item in self._by_name(pattern) if not (modules and is_end(item))]
        found = self.outermost([*map(self.box_of, modules), *named])
        shown = [item for item in found if self._may_have_box(item)]
        return self.outermost(map(self.box_of, shown or found))

    def names(self) -> Iterable[str]:
        """All that can be matched, for a message."""
        return *self._modules.names(), *(n for i in self.items.values() for n in names_of(i))

    def outermost(self, items: Iterable[Item]) -> list[Item]:
        found = {item.id: item for item in items}
        return [i for i in found.values() if not any(b.id in found for b in self.ancestors(i))]

    def ancestors(self, item: Item) -> list[Block]:
        return ancestors(item.id, self.parents)

    def layers_around(self, item: Item) -> list[Block]:
        """The blocks that would be one box with it inside, innermost first."""
        return [block for block in self.ancestors(item) if _is_one_box(block)]

    def place_of(self, item: Item) -> str:
        """The path of the module that it is in, or else "input" or "output"."""
        first = item.nodes[0] if isinstance(item, Block) and item.kind == Group.ENDS else item
        paths = (block.path for block in self.ancestors(item))
        return first.kind if is_end(first) else next(filter(None, paths), "")

    def _by_name(self, pattern: str) -> list[Item]:
        if found := self._called(pattern):
            return found
        for slash in re.finditer("[/.]", pattern):
            place, named = pattern[: slash.start()], self._called(pattern[slash.end() :])
            found += (item for item in named if path_ends_with(self.place_of(item), place))
        return found

    def _called(self, name: str) -> list[Item]:
        key = name_key(name)
        keys = [key] if key in self._named else fnmatch.filter(self._named, key)
        return [item for key in keys for item in self._named[key]]

    def box_of(self, item: Item) -> Item:
        """The layer around it, if that is named after it; or else the item itself.

        A layer is named after what holds all its weights, as a position embedding is after its
        table, though it has the positions too. Conv · BN · ReLU is named after its conv.
        """
        layers = self.layers_around(item)
        if not layers or not (idiom := layers[-1].idiom):
            return item
        heads = [p for p in chain_parts(layers[-1]) if p.idiom and p.idiom.role == idiom.role]
        main = heads[0] if len(heads) == 1 else layers[-1]
        own = {inner.id for inner in depth_first([item])}
        steps = [step for step in main.all_nodes() if step.weights] or main.all_nodes()
        return layers[-1] if all(step.id in own for step in steps) else item

    def _may_have_box(self, item: Item) -> bool:
        layers = self.layers_around(item)
        is_link = len(layers) == 1 and isinstance(item, Block) and bool(chain_parts(layers[0]))
        return not layers or is_link


def names_of(item: Item) -> list[str]:
    """What a figure may call it, other than by a module's name. The most telling comes first."""
    if isinstance(item, Step):
        own = name_by_weights(item.weights), item.title, last_name(item.title)
        return [*filter(None, own)]
    if not (idiom := item.idiom):
        return [item.title] * (item.kind in (Group.NAMED, Group.ENDS))
    is_plain = idiom.is_layer and all(block.kind == Group.IDIOM for block in item.walk())
    own_name = name_by_weights(weights_of(item) if is_plain else ())
    return [*filter(None, [own_name, *_idiom_names(idiom)])]


@lru_cache(maxsize=1024)
def _idiom_names(idiom: Idiom) -> tuple[str, ...]:
    facts = facts_lines(series_phrase([fact]) for fact in idiom.facts)[0]
    starts = (facts[: end.start()] for end in re.finditer(", |$", facts))
    names = [idiom.name, *(f"{idiom.name} {start}".strip() for start in starts)]
    return *names, joined(names[-1], *idiom.then), short_name(idiom)


@lru_cache(maxsize=1024)
def _keys(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(name_key, names)))


def name_key(name: str) -> str:
    """Nobody types × or ·, or minds the case of "LayerNorm"."""
    return " ".join(re.sub("[·,]", " ", name.casefold().replace("×", "x")).split())


def _is_one_box(block: Block) -> bool:
    return block.kind == Group.ENDS or bool(block.idiom and block.idiom.is_layer)
