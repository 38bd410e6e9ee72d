"""One image for a chat model, and a prompt with a placeholder for each token that the image gives.

The model's `get_image_features` is run on shapes, with one layout of an image after another. The
prompt then has values, so a model that counts its placeholders confirms their number:

    pixel_values = f32[576,1176], image_grid_thw = [[1, 24, 24]]    give f32[144,3584]
    input_ids = 64 of text, 144 placeholders, 64 of text            runs
"""

import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any

from modelviz.capture.calls.stack import Kwargs
from modelviz.capture.libraries.alike_blocks import skipping_alike_blocks
from modelviz.capture.libraries.common import setting
from modelviz.capture.libraries.fitting import Takes, floats, parameters_of
from modelviz.capture.request import Request, Sizes
from modelviz.capture.torch.run import Outcome
from modelviz.capture.torch.tensors import tensors_in
from modelviz.capture.torch.tracer import on_guessed_shapes, on_shapes
from modelviz.gc_pause import paused_collector
from modelviz.ir.graph import Graph, NodeKind
from modelviz.ir.traverse import reach, successors

_TYPES = "mm_token_type_ids"
_STARTS = "vision_start_token_id", "image_start_token_id"
_ENDS = "vision_end_token_id", "image_end_token_id"


def with_image(
    model: Any, text: Kwargs, image: tuple[int, ...], packed: dict[str, list[Any]]
) -> Kwargs | None:
    """Returns the `text` inputs with an image, or None if the model runs on no layout of one.

    `image` has the channels and sides in the config. `packed` has the layouts of each input, if the
    model takes patches and a table of their grid.
    """
    config, takes = model.config, parameters_of(model)
    if "pixel_values" not in takes or not setting(config, "image_token_id"):
        return None
    for pixels in _images(config, takes, image, packed):
        # A model that attends to the image from its text has one token to mark the place.
        if count := 1 if "cross_attention_mask" in takes else _count(model, pixels):
            prompt = _prompt(config, takes, text["input_ids"].shape[1], count)
            return _confirmed(model, text | pixels | prompt)
    return None


def _images(
    config: Any, takes: Takes, image: tuple[int, ...], packed: dict[str, list[Any]]
) -> Iterator[Kwargs]:
    """The inputs that a processor may make of one image, the likeliest first."""
    if packed:
        for values in itertools.product(*packed.values()):
            yield dict(zip(packed, values, strict=True))
    elif "aspect_ratio_ids" in takes and (tiles := setting(config, "max_num_tiles")):
        yield {  # The first ratio is that of one tile. The others are padding.
            "pixel_values": floats(1, 1, tiles, *image),
            "aspect_ratio_ids": Sizes.of(1),
            "aspect_ratio_mask": Sizes.holding([[[1] + [0] * (tiles - 1)]], (1, 1, tiles)),
        }
    elif canvases := setting(config, "image_grid_pinpoints"):  # Its tiles, and a small copy.
        tiles = math.prod(canvases[0]) // math.prod(image[1:]) + 1
        yield {"pixel_values": floats(1, tiles, *image), "image_sizes": Sizes.of(*canvases[0])}
    else:
        if "image_sizes" in takes:
            yield {"pixel_values": floats(1, *image), "image_sizes": Sizes.of(*image[1:])}
        yield {"pixel_values": floats(1, *image)}
        yield {"pixel_values": floats(1, 1, *image)}  # A list of images for each prompt.


def _count(model: Any, pixels: Kwargs) -> int:
    """The tokens that an image gives, or 0 if the model refuses its layout or does not tell."""
    owner = next((part for part in model.modules() if hasattr(part, "get_image_features")), None)
    if owner is None:
        return 0
    takes = inspect.signature(owner.get_image_features).parameters
    needed = [n for n, p in takes.items() if p.default is p.empty and "VAR" not in p.kind.name]
    inputs = {name: getattr(owner.config, name, None) for name in needed}
    inputs |= {name: value for name, value in pixels.items() if name in takes}

    def features(**inputs: Any) -> Any:
        result = owner.get_image_features(**inputs)
        return tensors_in(getattr(result, "pooler_output", None), result)[0]

    with skipping_alike_blocks(model), paused_collector():
        graph, error = on_guessed_shapes(Request(features, (), inputs, ""))
    outputs = [node for node in graph.nodes if node.kind == NodeKind.OUTPUT]
    count = 0 if error else math.prod(outputs[0].outputs[0].shape[:-1])
    return count if count > 1 else 0  # One vector sums the image up, and is none of its tokens.


def _prompt(config: Any, takes: Takes, length: int, count: int) -> Kwargs:
    """`count` placeholders amid `length` other tokens, and the inputs that tell the two apart."""
    token = setting(config, "image_token_id")
    start, end = setting(config, *_STARTS), setting(config, *_ENDS)
    word = min({1, 2, 3, 4, 5} - {token, start, end, setting(config, "video_token_id")})
    before, after = [word] * (length // 2 - 1), [word] * (length - length // 2 - 1)
    ids = [*before, start or word, *[token] * count, end or word, *after]
    inputs, types = {"input_ids": Sizes.of(*ids)}, Sizes.of(*(int(each == token) for each in ids))
    inputs |= {name: types for name in takes if name.endswith(_TYPES)}
    if "cross_attention_mask" in takes and (tiles := setting(config, "max_num_tiles")):
        sees = [[[int(at > len(before))] + [0] * (tiles - 1)] for at in range(len(ids))]
        inputs["cross_attention_mask"] = Sizes.holding([sees], (1, len(ids), 1, tiles))
    return inputs


def _confirmed(model: Any, inputs: Kwargs) -> Kwargs | None:
    """The inputs, if the model runs on them. One that turns its tokens' types into positions in
    Python, where no edge can follow, goes without them, or else gets positions in their place."""
    graph, error = _trial(model, inputs)
    if error:
        return None
    if _TYPES not in inputs or _reaches_output(graph, _TYPES):
        return inputs
    rest = {name: value for name, value in inputs.items() if name != _TYPES}
    placed = rest | {"position_ids": Sizes.of(*range(inputs["input_ids"].shape[1]))}
    return next((other for other in (rest, placed) if not _trial(model, other).error), inputs)


def _trial(model: Any, inputs: Kwargs) -> Outcome:
    """A model that needs values may be run for real, so its vocabulary must have each token."""
    words = setting(model.config.get_text_config(), "vocab_size", default=0)
    run = on_guessed_shapes if max(inputs["input_ids"].rows[0]) < words else on_shapes
    with skipping_alike_blocks(model), paused_collector():
        return run(Request(model, (), inputs, ""))


def _reaches_output(graph: Graph, name: str) -> bool:
    starts = [n.id for n in graph.nodes if n.kind == NodeKind.INPUT and n.title == name]
    reached = reach(starts, successors(graph.all_edges()))
    return any(node.kind == NodeKind.OUTPUT and node.id in reached for node in graph.nodes)
