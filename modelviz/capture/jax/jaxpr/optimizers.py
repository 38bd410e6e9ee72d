"""Names an Optax optimizer and its settings, from the transformations that its ops ran in.

An optimizer is a chain of closures and has no name of its own. Adam with weight decay after it
is AdamW, for example, and the factor of a `scale` is the learning rate.
"""

from modelviz.ir.facts import CLIPS, OPTIMIZER
from modelviz.ir.graph import OP_KINDS, Edge, Graph, Node
from modelviz.ir.traverse import reach, successors

_FACTORS = {"scale": "learning rate", "add_decayed_weights": "weight decay", "trace": "momentum"}
_CLIPS = {
    "clip": "clip by value",
    "adaptive_grad_clip": "adaptive clipping",
    "clip_by_global_norm": "clip by norm",
}
_DECAY = "add_decayed_weights"
_STEPS = {"scale", "scale_by_schedule"}
"""These apply the learning rate."""
_IN_ANY_CHAIN = {*_STEPS, *_CLIPS, _DECAY, "apply_updates", "masked"}
_IN_ANY_CHAIN |= {"set_to_zero", "zero_nans", "inject_hyperparams", "apply_if_finite"}
_NAMES = {
    (): "SGD",
    ("trace",): "SGD with momentum",
    ("scale_by_adam",): "Adam",
    ("scale_by_adam", "scale_by_trust_ratio"): "LAMB",
    ("scale_by_trust_ratio", "trace"): "LARS",
    ("scale_by_factored_rms", "clip_by_block_rms", "scale_by_param_block_rms"): "Adafactor",
    ("scale_by_amsgrad",): "AMSGrad",
    ("scale_by_adadelta",): "Adadelta",
    ("scale_by_stddev",): "centered RMSProp",
    ("scale_by_lion",): "Lion",
    ("scale_by_belief",): "AdaBelief",
    ("scale_by_rss",): "Adagrad",
    ("scale_by_rms",): "RMSProp",
    ("scale_by_rms", "trace"): "RMSProp with momentum",
}


def mark_optimizer(ops: list[tuple[Node, str]], graph: Graph) -> None:
    """Gives facts to the ops of an update. Each comes with the name of its transformation."""
    if all(step == "apply_updates" for _, step in ops):  # The updates are of the user's own making.
        return
    names = _names_by_chain(ops, graph)
    whole = next(iter(names.values()), "") or _name([step for _, step in ops])  # For its scalars.
    for op, step in ops:
        factor = op.facts.get("left") or op.facts.get("right")
        if op.title == "mul" and factor and step in _FACTORS:
            negated = f"-{factor}".removeprefix("--")  # A step goes against the gradient.
            op.facts = {_FACTORS[step]: negated if step == "scale" else factor}
        op.facts[OPTIMIZER] = names.get(op.id, whole)
        op.facts |= {CLIPS: _CLIPS[step]} if step in _CLIPS else {}


def _names_by_chain(ops: list[tuple[Node, str]], graph: Graph) -> dict[str, str]:
    """By op, the name of the chain that its array goes through. Weights may have different ones.

    Those that a mask spares the decay are part of AdamW all the same.
    """
    steps = {op.id: step for op, step in ops if op.output().shape}
    start = min((op.order for op, _ in ops), default=0)  # A `where` of Optax's has no name.
    later = (n for n in graph.all_nodes() if n.kind in OP_KINDS and n.order >= start)
    arrays = {op.id for op in later if op.output().shape and not op.flops} | steps.keys()
    edges = [e for e in graph.all_edges() if e.source in arrays and e.target in arrays]
    linked = successors([*edges, *(Edge(edge.target, edge.source) for edge in edges)])
    places, names = {name: place for place, name in enumerate(steps)}, dict[str, str]()
    for first in (name for name in steps if name not in names):
        chain = sorted(reach([first], linked) & steps.keys(), key=places.__getitem__)
        own = [steps[name] for name in chain]
        names |= dict.fromkeys(chain, _name(own) if _STEPS.intersection(own) else "")
    same = {"Adam": "AdamW"} if "AdamW" in names.values() else {}
    return {op: same.get(name, name) for op, name in names.items() if name}


def _name(chain: list[str]) -> str:
    """A decay that no factor follows is added with the wrong sign, and makes no AdamW."""
    steps = list(dict.fromkeys(chain))
    own = tuple(step for step in steps if step not in _IN_ANY_CHAIN)
    name = _NAMES.get(own) or ", ".join(step.removeprefix("scale_by_") for step in own)
    later = chain[chain.index(own[0]) :] if own else []
    rest = later[later.index(_DECAY) :] if _DECAY in later else []
    return "AdamW" if name == "Adam" and _STEPS.intersection(rest) else name
