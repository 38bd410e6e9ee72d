"""Names an Optax optimizer and its settings, from the transformations that its ops ran in.

An optimizer is a chain of closures and has no name of its own. Adam with weight decay after it
is AdamW, for example, and the factor of a `scale` is the learning rate.
"""

from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import Node

_FACTORS = {"scale": "learning rate", "add_decayed_weights": "weight decay", "trace": "momentum"}
_IN_ANY_CHAIN = {"scale", "scale_by_schedule", "add_decayed_weights", "apply_updates", "masked"}
_IN_ANY_CHAIN |= {"clip", "clip_by_global_norm", "set_to_zero", "zero_nans", "inject_hyperparams"}
_NAMES = {
    (): "SGD",
    ("trace",): "SGD with momentum",
    ("scale_by_adam",): "Adam",
    ("scale_by_adam", "scale_by_trust_ratio"): "LAMB",
    ("scale_by_trust_ratio", "trace"): "LARS",
    ("scale_by_factored_rms", "clip_by_block_rms", "scale_by_param_block_rms"): "Adafactor",
    ("scale_by_lion",): "Lion",
    ("scale_by_belief",): "AdaBelief",
    ("scale_by_rss",): "Adagrad",
    ("scale_by_rms",): "RMSProp",
    ("scale_by_rms", "trace"): "RMSProp with momentum",
}


def mark_optimizer(ops: list[tuple[Node, str]]) -> None:
    """Gives facts to the ops of an update. Each comes with the name of its transformation."""
    steps = list(dict.fromkeys(step for _, step in ops))
    if steps == ["apply_updates"]:  # The updates are of the user's own making.
        return
    own = tuple(step for step in steps if step not in _IN_ANY_CHAIN)
    name = _NAMES.get(own) or ", ".join(step.removeprefix("scale_by_") for step in own)
    if name == "Adam" and "add_decayed_weights" in steps[steps.index(own[0]) :]:
        name = "AdamW"
    for op, step in ops:
        factor = op.facts.get("left") or op.facts.get("right")
        if op.title == "mul" and factor and step in _FACTORS:
            negated = f"-{factor}".removeprefix("--")  # A step goes against the gradient.
            op.facts = {_FACTORS[step]: negated if step == "scale" else factor}
        op.facts[OPTIMIZER] = name
