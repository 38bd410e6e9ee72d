"""What a slot is called: its author's name for it, if that says anything."""

import re
from collections import Counter

from modelviz.ir.graph import GraphKind
from modelviz.passes.records import Block, Group, Item, Role, block_of, idiom_of
from modelviz.passes.vocabulary import is_call, is_method, stem
from modelviz.view.edits.records import UNTOUCHED
from modelviz.view.labels.own_names import in_common, own_name
from modelviz.view.labels.phrases import last_name, ordinal
from modelviz.view.outline import Outline
from modelviz.view.slots import Slot

_IDLE = re.compile(
    r"[\W_\d]*|default|func|fn|f|self|(all_)?modules?|base_layer|<lambda>", re.IGNORECASE
)
"""Names that a container or a wrapper gives, not an author."""
_ENTRY = r".*\.\d+"
_PLAIN = {
    Role.CONV: r"(conv(olution)?|transpose|layers?|\d_?d|\dx|[\W_\d])*"
    rf"|.*\dx\d.*|branch.*|{_ENTRY}",
    Role.NORM: rf".*norm.*|(ln|bn|gn)([\W_\d].*)?|{_ENTRY}",
    Role.ACTIVATION: rf".*(act|elu|ilu|swish|sigmoid|tanh|nonlinear).*|{_ENTRY}",
    Role.POOL: rf".*(pool|sampl).*|pad(ding)?|{_ENTRY}",
    Role.RANDOM: rf".*drop.*|{_ENTRY}",
}
"""Names that say no more than the layer's own words do."""
_HOLDER = r"net(work)?|seq(uential)?|model|main|body|features|modules?(_list)?"
"""What a list is called whose entries are not what its name says, as `layers` are layers."""
_LIST = rf"layers?|blocks?|mlp|{_HOLDER}"
"""What a list of modules is called for want of a name."""
_NUMBERED = r"linear_\d+|Dense(General)?_\d+|Embed_\d+(\.attend)?"
"""The names that Haiku and Linen make up for their own layers."""
_DEED = r"_?(get|compute|calculate|apply|make|build|create|prepare)_\w+"
"""A method's name that says what the code does, where the field has a word for the result."""
_MIXED = 3
"""In a list of so many classes, an entry's class says more than its place."""
_WHOLE = 0.95
"""A module with this share is the model, and no stage of it."""
_SAME_START = 7
"""So many first letters in common make two names one, as in `self_attn` and "self-attention"."""


def name_of(slot: Slot) -> str:
    """The outermost telling name of it or its wrappers. Copies lose their number."""
    if slot.touch.name:
        return slot.touch.name
    if slot.first.kind == Group.LEVEL:
        return slot.first.title if not slot.uses[1:] else ""
    is_literal = slot.outline.wishes.is_literal
    idiom = idiom_of(slot.first)
    plain = _PLAIN.get(idiom.role, "") if idiom and idiom.is_layer else ""
    for uses in (*slot.wrappers, slot.uses):
        titles = {own_name(use) for use in uses}
        if not (name := in_common(titles)):
            continue
        if is_literal or uses[0].id in slot.outline.wishes.expand:
            return name
        if is_named_by_deed(uses[0]) and (idiom or _wraps_module(slot, uses)):
            continue
        if idiom and not slot.children and slot.is_repeated and _wraps_module(slot, uses):
            continue  # A block's helper. The model's own `encode` says more than its layer's name.
        if idiom and _is_entry_of_entry(slot, name, titles):
            continue
        if idiom and not slot.children and _is_in_frame_of_name(slot, name):
            continue
        if slot.count > 1 and class_of(slot) and _is_in_list_of_name(slot, name):
            continue
        is_told = slot.count > 1 or (idiom and slot.wrappers)
        if is_told and re.fullmatch(_HOLDER, name) and class_of(slot):
            continue
        if (
            idiom
            and not slot.outline.is_small
            and (
                all(_is_made_up(slot, title) for title in titles) or _is_one_of_branches(slot, name)
            )
        ):
            continue
        is_list = len(uses) < len(slot.members) and uses is not slot.uses
        is_list = is_list and not (is_entry(name) or is_section_name(slot, name))
        is_plain = any(re.fullmatch(plain, text, re.IGNORECASE) for text in (name, *titles))
        if not (is_list or is_plain or _IDLE.fullmatch(name)) and (name := _unindexed(slot, name)):
            return name.removesuffix("_0") if _is_only_of_its_class(slot, name) else name
    return ""


def is_named_by_deed(item: Item) -> bool:
    """Whether it is a method such as `compute_bias`."""
    block = block_of(item)
    return bool(block and re.fullmatch(_DEED, block.method))


def _wraps_module(slot: Slot, uses: list[Item]) -> bool:
    """Whether these are calls of a method whose one drawn part is a module."""
    outer, inner = block_of(uses[0]), block_of(slot.first)
    return bool(outer and is_method(outer) and inner and inner.kind == GraphKind.MODULE)


def _is_entry_of_entry(slot: Slot, name: str, titles: set[str]) -> bool:
    """As `experts.3.0` is a layer of `experts.3`, whose frame has that name, or as `layers.3.1`
    is the attention of a list of lists."""
    is_nested = all(re.fullmatch(rf"{_ENTRY}\.\d+", title) for title in titles)
    is_layer = not slot.children and slot.parent and slot.parent.copies > 1
    return is_nested and bool(is_layer or (slot.count == 1 and re.fullmatch(_LIST, name)))


def _is_in_frame_of_name(slot: Slot, name: str) -> bool:
    """Whether it is a layer of a list whose copies are a frame that already has the list's name."""
    parent = slot.parent
    return bool(parent and parent.first.kind == Group.REPEAT and name_of(parent) == name)


def _is_in_list_of_name(slot: Slot, name: str) -> bool:
    """Whether they are some entries of a list among others, as `encoder.5` and `encoder.6` are."""
    parent = slot.parent
    is_named = parent and parent.first.kind == GraphKind.MODULE and parent.first.title == name
    return bool(is_named and parent and parent.children[1:]) and not is_entry(name)


def _unindexed(slot: Slot, name: str) -> str:
    """An entry of a list keeps its index only if that tells it from its like, or locates a mark.

    net.0, net.1, net.2     nothing: each is called what it is
    to_out.0                to_out, if it is the only one
    blocks.0, blocks ×2     blocks ×1
    blocks ×2, blocks.2     blocks: 3rd
    heads.0, heads.1        as they are
    """
    holder, outline = name.rpartition(".")[0], slot.outline
    is_located = outline.overlay.is_diff or slot.is_in(outline.marked)
    if not re.fullmatch(_ENTRY, name) or slot.count > 1 or is_located:
        return name
    peers = [
        other
        for other in (slot.parent.children if slot.parent else ())
        if other is not slot
        if any(
            (u[0].title or own_name(u[0])).startswith(f"{holder}.")
            for u in (*other.wrappers, other.members)
        )
    ]
    alike = [other for other in peers if class_of(other) == class_of(slot)]
    is_bland, idiom = re.fullmatch(_LIST, holder), idiom_of(slot.first)
    if not (peers or is_bland):
        return holder
    if idiom and not slot.children:
        return "" if is_bland or alike != peers else name
    if any(other.count > 1 and not is_entry(name_of(other)) for other in alike):
        is_next = not peers[1:] and name.endswith(f".{peers[0].count}")
        holder = class_of(slot) * bool(re.fullmatch(_HOLDER, holder)) or holder
        return f"{holder}: {ordinal(peers[0].count + 1)}" if is_next else f"{holder} ×1"
    if is_mere_place(name) and class_of(slot) and len({*map(class_of, peers)}) >= _MIXED:
        return ""
    is_only_block = class_of(slot) and not any(other.children for other in peers)
    return "" if is_only_block or (is_bland and not alike and (idiom or class_of(slot))) else name


def with_stage(slot: Slot, around: Slot, title: str) -> str:
    """As in "stages.2: 6 blocks", for a stack in a numbered module that has no frame; or
    "encoder.layers ×6", if the name alone could be another stack's."""
    parent = slot.parent
    if (
        not parent
        or parent.share > _WHOLE
        or parent is around
        or parent.is_repeated
        or slot.touch.name
    ):
        return title
    name, own = name_of(parent), name_of(slot)
    is_plain = slot.count > 1 and slot.children and own and title == f"{own} ×{slot.count}"
    if is_plain and name not in ("", own) and not is_entry(name) and _has_namesake(slot, own):
        return f"{name}.{title}"
    if (
        not (is_plain and is_entry(name))
        or own.startswith(name)
        or parent.first.kind == Group.LEVEL
    ):
        return title
    is_list = re.fullmatch(_LIST, own)
    return f"{name}: {slot.count} blocks" if is_list else f"{name}.{title}"


def _has_namesake(stack: Slot, name: str) -> bool:
    """Whether the module beside its own has a stack of that name too, as a decoder has `layers`."""
    holder = stack.parent
    others = holder.parent.children if holder and holder.parent else ()
    inner = (slot for other in others if other is not holder for slot in other.children)
    return any(slot.count > 1 and name_of(slot) == name for slot in inner)


def is_section_name(slot: Slot, name: str) -> bool:
    """Whether it names the module around a stack, and that tells the stack from another."""
    siblings = slot.parent.children if slot.parent else ()
    others = (other for other in siblings if other is not slot)
    has_peer = any(near.count > 1 for other in others for near in (other, *other.children))
    return bool(slot.wrappers) and slot.wrappers[0][0].title == name and has_peer


def is_name_of_whole(slot: Slot, name: str) -> bool:
    """Whether it names a function that runs once and holds the copies, as `encode` does."""
    outer, *others = slot.wrappers[0] if slot.wrappers else slot.uses
    return not others and outer.kind == GraphKind.FUNCTION and outer.title == name


def module_around(some: list[Item], items: list[Item], outline: Outline) -> str:
    """The name of the outermost module that holds these and no other of the items, if that name
    is its alone."""
    starts, own = ({outline.span(item).start for item in part} for part in (items, some))
    modules = [block for block in outline.root.walk() if block.kind == GraphKind.MODULE]
    titles = Counter(module.title for module in modules)
    for module in (m for m in modules if titles[m.title] == 1 and m.title[:1].isalpha()):
        span = outline.span(module)
        if min(own) in span and own == {start for start in starts if start in span}:
            return outline.wishes.edited.touches.get(module.id, UNTOUCHED).name or module.title
    return ""


def noun_for(slot: Slot) -> str:
    """What one of the stack around it is: a "block" if the code says so, and else a "layer"."""
    while slot.count == 1 and slot.parent and slot.first.kind != Group.LEVEL:
        slot = slot.parent
    first = slot.members[0]
    is_block = first.kind == Group.LEVEL or "block" in last_name(first.title).lower()
    return "block" if is_block else "layer"


def member_name(block: Item, holder: str) -> str:
    """What one of several blocks is called: "resnet" for `resnets.0`, but by its class if its
    list has a name of its own, as `backbone.3` has, or is the `holder` whose box lists it."""
    name, kind = stem(last_name(block.title)), block.type if isinstance(block, Block) else ""
    is_holder = re.fullmatch(f"{_HOLDER}|backbone|trunk|(en|de)coder|(down|up|mid|middle)s?", name)
    return (kind or "block") if not name or ((is_holder or name == holder) and kind) else name


def is_mere_place(name: str) -> bool:
    """Whether it only says where in the model's one list it stands, as `features.3` does."""
    return bool(re.fullmatch(rf"({_HOLDER})\.\d+", name))


def is_entry(name: str) -> bool:
    """Whether it is numbered as one of several, as `layers.3` and `layer3` are."""
    return name[-1:].isdigit()


def is_numbered(name: str) -> bool:
    """Whether Haiku or Linen has made it up for one of its own layers."""
    return bool(re.fullmatch(_NUMBERED, name))


def _is_made_up(slot: Slot, name: str) -> bool:
    """Whether the framework has numbered a layer, for want of a name."""
    layer, kind = None if slot.children else block_of(slot.first), re.sub(r"_\d+$", "", name)
    is_by_class = layer and kind != name and any(block.type == kind for block in layer.walk())
    is_by_class = is_by_class or (layer and _is_numbered_by_haiku(slot, layer))
    is_by_class = is_by_class or (layer and name == layer.type.lower() and name.endswith("loss"))
    return bool(is_by_class or is_numbered(name))


def _is_numbered_by_haiku(slot: Slot, layer: Block) -> bool:
    """As `conv_unit`, `conv_unit_1` and `conv_unit_2` are, if their class is ConvUnit."""
    siblings = (other.first.title for other in (slot.parent.children if slot.parent else ()))
    own = re.sub(r"_\d+$", "", layer.title)
    return own.replace("_", "") == layer.type.lower() and {own, f"{own}_1"} <= {*siblings}


def _is_one_of_branches(slot: Slot, name: str) -> bool:
    """Whether a lone layer is numbered among longer branches, whose names are not shown either."""
    others = (other for other in (slot.parent.children if slot.parent else ()) if other.children)
    return (
        is_entry(name)
        and not slot.children
        and any(stem(o.first.title) == stem(name) for o in others)
        and "." not in name
    )


def _is_only_of_its_class(slot: Slot, name: str) -> bool:
    """Whether Linen has made up the name, and no neighbour needs telling apart from it."""
    kind, siblings = class_of(slot), slot.parent.children if slot.parent else ()
    is_alone = sum(class_of(other) == kind for other in siblings) <= 1
    return name == f"{kind}_0" and is_alone and not slot.outline.is_small


def class_of(slot: Slot) -> str:
    """The class of the outermost module that each of its members is, unless it is a container."""
    for uses in (*slot.wrappers, slot.members):
        block = block_of(uses[0])
        is_own = block and is_call(block) and len(uses) == len(slot.members)
        is_own = is_own and not _wraps_module(slot, uses)
        is_idle = block and (block.type == "Sequential" or block.type.lower() == "func")
        if block and is_own and (not is_idle or slot.outline.wishes.is_literal):
            return block.type
    return ""


def says_the_same(name: str, other: str) -> bool:
    """Whether the second adds nothing to the first."""
    first, second = (re.sub(r"[\W_\d]", "", text.lower()) for text in (name, other))
    is_alike = len(first) >= _SAME_START and first[:_SAME_START] == second[:_SAME_START]
    return first == second or is_alike
