"""From a model and the view options to the outline that is drawn."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from modelviz.gc_pause import paused_collector
from modelviz.passes.group_ends import group_ends
from modelviz.passes.records import Block, Group
from modelviz.passes.vocabulary import is_call
from modelviz.view import paths
from modelviz.view.edits.apply import apply_edits
from modelviz.view.edits.matcher import Matcher
from modelviz.view.edits.records import Edited, Show
from modelviz.view.heat import with_heat
from modelviz.view.model import Model
from modelviz.view.options import TIME, Options
from modelviz.view.outline import Outline, Wishes
from modelviz.view.records import View

_FACTORY = r"(make|create|build|define|get|load|init|new)_?(model|net|network|{}|.?)"


@paused_collector()
def outline_of(
    model: Model, options: Options, unedited: Callable[[], Iterable[View]] = tuple
) -> Outline:
    """An edit may match a box by its title in one of the `unedited` figures."""
    named, wishes = check_paths(model, options)
    names_modules = wishes.is_literal or options.expand or options.collapse or options.focus
    if options.ops:
        root = model.raw
    elif names_modules or _names_cut_call(model, options):
        root = model.recognised
    else:
        root, named = model.regrouped, model.for_figure
    if options.focus is not None:
        from modelviz.passes.focus import focus

        ids = {block.id for block in root.walk()}
        needed = (block for block in (named, *named.subgraphs) if block.kind != Group.RANGE)
        if not ids.issuperset(block.id for block in needed):
            root = model.simple  # The figure would leave it out.
        part = paths.focused(root, options.focus)
        root, wishes = focus(root, part), replace(wishes, focus={part.id})
    root = root if options.ops else group_ends(root)
    if options.edits:
        matcher = Matcher(root, model.modules, partial(_trees, model), unedited)
        root, wishes = matcher.finder.root, _with_edits(wishes, apply_edits(options.edits, matcher))
    root = replace(root, title=options.title_for(_own_title(root)))
    overlay = model.overlay
    if options.color_by:
        overlay = with_heat(overlay, root if options.color_by == TIME else named, options.color_by)
    if options.color_by == "memory" and options.focus is None and model.peak_memory:
        overlay = replace(overlay, notes=(*overlay.notes, f"peak memory {model.peak_memory.text}"))
    return Outline(root, overlay, wishes)


def _own_title(root: Block) -> str:
    """The model's class, if the function that makes it has a name that any model's could have."""
    parts = [part for part in root.subgraphs if part.kind != Group.ENDS]
    [model] = parts if len(parts) == 1 else [root]
    is_factory = re.fullmatch(_FACTORY.format(re.escape(model.type)), root.title, re.IGNORECASE)
    return model.type if is_factory and is_call(model) and not model.path else root.title


def _names_cut_call(model: Model, options: Options) -> bool:
    """Whether an edit names a module that gives way to an attention or an MLP otherwise."""
    patterns = (pattern for entry in options.edits for pattern in entry.patterns)
    named = {module.id for pattern in patterns for module in model.modules.find(pattern)}
    lost = named and named.difference(block.id for block in model.regrouped.walk())
    return bool(lost) and not lost.isdisjoint(block.id for block in model.recognised.walk())


def _with_edits(wishes: Wishes, edits: Edited) -> Wishes:
    """`--expand` and `--collapse` overrule an edit's `show`. A focus may leave edits out."""
    expand = wishes.expand | edits.showing(Show.INLINE) - wishes.collapse
    collapse = wishes.collapse | edits.showing(Show.CLOSED) - wishes.expand
    edits = replace(edits, targets={}) if wishes.focus else edits
    return replace(wishes, expand=expand, collapse=collapse, edited=edits)


def _trees(model: Model) -> list[Block]:
    return [group_ends(model.simple), group_ends(model.regrouped), model.recognised]


def check_paths(model: Model, options: Options) -> tuple[Block, Wishes]:
    """The block in focus, or the root, and what the options name in it. A wrong name raises."""
    named = whole = model.raw if options.ops else model.simple
    if options.focus is not None:
        named = paths.focused(named, options.focus)
        whole = Block("", subgraphs=[named])
    expand, collapse = (
        {block.id for text in texts for block in paths.selected(whole, text, flag)}
        for texts, flag in ((options.expand, "--expand"), (options.collapse, "--collapse"))
    )
    literal = not options.fits_page
    wishes = Wishes(expand - collapse, collapse, folds=options.fold, is_literal=literal)
    return named, replace(wishes, prints=options.prints)
