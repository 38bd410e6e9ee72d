"""The value that an error suggests for a missing argument, going by the words in its name."""

import re

_EXAMPLES = (
    ("^(is|use|return)|train|training|deterministic", "False"),
    ("^(n|num)", "4"),
    ("masks?", "bool[{batch},128]"),
    ("^t$|time|timesteps?|labels?|lengths?|lens", "{integer}[{batch}]"),
    ("emb|embeds?|embeddings?|hidden|memory|query|key|value", "f32[{batch},128,512]"),
    ("tokens?|ids|idx|segments|positions|(text|src|tgt)$", "{integer}[{batch},128]"),
    ("images?|imgs?|pixels?", "f32[{batch},{image}]"),
    ("audio|wav|waveforms?", "f32[{batch},16000]"),
)
"""The first row that has a word of the name holds, so `token_mask` is a mask."""


def is_key_name(name: str) -> bool:
    """Whether the name is a usual one for a random key: `rng` or `dropout_key`, not `key_mask`."""
    return bool(re.fullmatch(r"(\w+_)?(key|rngs?|prng)", name))


def example_value(name: str, names: list[str], batch: int, is_torch: bool) -> str:
    """Returns a VALUE for the argument `name`, which is one of a function's `names`.

    PyTorch has its channels first and its indices in 64 bits. It has no random keys, and neither
    is the `key` beside a `value` one.
    """
    if is_key_name(name) and not is_torch and (name != "key" or "value" not in names):
        return "key"
    rows = (row for words, row in _EXAMPLES if re.search(f"(^|_)({words})(_|$)", name.lower()))
    integer, image = ("i64", "3,224,224") if is_torch else ("i32", "224,224,3")
    return next(rows, "f32[{batch},784]").format(batch=batch, integer=integer, image=image)
