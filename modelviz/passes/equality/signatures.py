"""What must be equal in two steps or blocks for them to be called copies of each other."""

from collections.abc import Hashable

from modelviz.passes.equality.sameness import identity, identity_at_any_size
from modelviz.passes.records import Block, Idiom, Step, idiom_of
from modelviz.passes.regroup import depth_first
from modelviz.passes.vocabulary import is_end, is_method, stem


def step_signature(step: Step) -> Hashable:
    """Its `identity`; and for a layer, that of each step in it."""
    if step.layer and is_routed_by_value(step):
        work = map(identity_at_any_size, step.layer.all_nodes())
        results = (spec for spec in step.outputs if not spec.is_discrete)
        return step.layer.idiom, *results, *step.facts.items(), *work
    if step.layer and not is_end(step):
        inner = (
            step_signature(item)
            if isinstance(item, Step)
            else (block_signature(item), *_own_settings(item).items())
            for item in depth_first([step.layer])
        )
        return _said(step.layer.idiom), *step.facts.items(), *inner
    return identity(step)


def is_routed_by_value(step: Step) -> bool:
    """Whether it is a router or its experts, and finds each expert's tokens. How many those are
    depends on the data, and is no part of the model."""
    layer, idiom = step.layer, idiom_of(step)
    if not (layer and idiom and any(fact.name in ("top", "experts") for fact in idiom.facts)):
        return False
    finding = (s for s in layer.all_nodes() if s.title in ("where", "nonzero", "any"))
    return any(part.output().is_discrete for part in finding)


def _own_settings(block: Block) -> dict[str, str]:
    """A method that a module calls on itself has all that module's, whether it uses them or not."""
    return {} if is_method(block) else block.settings


def _said(idiom: Idiom | None) -> Hashable:
    """A quiet fact may be a guess from the neighbours, which the last of a row does not have."""
    return idiom and idiom._replace(facts=tuple(fact for fact in idiom.facts if not fact.is_quiet))


def block_signature(block: Block) -> Hashable:
    """What it is, apart from its settings and its content."""
    name = block.type or stem(block.title)
    return block.kind, name, block.method, block.repeat, block.runs_backwards, len(block.weights)
