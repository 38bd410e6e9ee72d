"""Makes a function of the `train_step` that `fit` is about to run, be it Keras's or the user's.

The script never goes on, so the model's metrics are switched off for good.
"""

from collections.abc import Callable
from typing import Any

import keras

from modelviz.capture.calls.stack import Args, Kwargs
from modelviz.capture.request import Request


class TorchStep:
    """The step on PyTorch, where it changes the variables in place."""

    def __init__(self, model: Any, noted: Kwargs) -> None:
        self.model, self._noted = model, noted

    def __call__(self, **batch: Any) -> Kwargs:
        self.model.train_step(keras.utils.pack_x_y_sample_weight(**batch))
        return dict(self._noted)


def request_for(model: Any, args: Args) -> Request:
    """`args` are those of `train_step`: the batch, and on JAX the state before it."""
    *state, data = args
    named = zip(
        ("x", "y", "sample_weight"), keras.utils.unpack_x_y_sample_weight(data), strict=True
    )
    batch = {name: part for name, part in named if part is not None}
    title, noted = f"{type(model).__name__} train step", _without_metrics(model)
    if not state:
        return Request(TorchStep(model, noted), (), batch, title)
    weights, others, opt_state, _ = state[0]
    variables = *model.trainable_variables, *model.non_trainable_variables
    # During `fit`, the variables themselves are empty.
    keras.StatelessScope([*zip(variables, (*weights, *others), strict=True)]).__enter__()
    return Request(_jax_step(noted), (model, opt_state), batch, title)


def _jax_step(noted: Kwargs) -> Callable[..., Kwargs]:
    def step(model: Any, opt_state: Any, **batch: Any) -> Kwargs:
        weights = [variable.value for variable in model.trainable_variables]
        others = [variable.value for variable in model.non_trainable_variables]
        totals = [keras.ops.zeros(total.shape, total.dtype) for total in model.metrics_variables]
        data = keras.utils.pack_x_y_sample_weight(**batch)
        _, state = model.train_step((weights, others, opt_state, totals), data)
        return noted | {"params": state[0], "opt_state": state[2]}

    return step


def _without_metrics(model: Any) -> Kwargs:
    """Returns a dict that gets the value which the step hands to its metric `loss`."""
    noted: Kwargs = {}
    for metric in model.metrics:
        vars(metric).update(update_state=lambda *_, **__: None, result=lambda: 0.0)
        if metric.name == "loss":
            vars(metric)["update_state"] = lambda values, *_, **__: noted.update(loss=values)
    return noted
