"""What users call things: the names of ops, the ops that are mere plumbing, and roles."""

import re
from functools import lru_cache

from modelviz.ir.graph import END_KINDS, OP_KINDS, Graph, GraphKind, Node, Transform
from modelviz.passes.records import Role


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PLUMBING = _words(
    """broadcast_in_dim convert_element_type squeeze expand_dims copy copy_p identity name carry
    scan_output device_put sharding_constraint reshard mesh_cast pvary pcast reduce_precision
    optimization_barrier random_seed random_split random_fold_in random_wrap random_unwrap
    random_clone to type type_as float half bfloat16 double long int bool cpu cuda contiguous clone
    expand expand_as broadcast_to unsqueeze data alias as_tensor requires_grad zeros ones full empty
    zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty
    wait_tensor wrap_tensor_autograd"""
)
"""Ops that change no value a reader cares about. They vanish, and the edges through them stay."""

RESHAPES = _words(
    "reshape transpose view view_as permute flatten unflatten t T mT movedim swapaxes"
)
SLICES = _words("slice dynamic_slice getitem narrow split chunk unbind unstack")
_COMMUTATIVE = _words(
    """add mul multiply max min maximum minimum fmax fmin logaddexp hypot eq ne equal not_equal and
    or xor logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor"""
)

SIDES = frozenset({"left", "right"})
"""The settings that hold a number which an op computes with."""
THRESHOLDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "÷"}

TILED_RANK = 6
"""Of an image in patches or windows: the batch, the channels, and the rows and columns both of the
tiles and within each."""

SMALL_MODEL = 16
"""In layers and ops. A model of fewer fills half a page at most, and is drawn as it is written."""

_NAMES = {
    "dot_general": "matmul",
    "mm": "matmul",
    "bmm": "matmul",
    "conv_general_dilated": "conv",
    "logistic": "sigmoid",
    "swish": "silu",
    "concatenate": "concat",
    "cat": "concat",
    "vstack": "concat",
    "add_any": "add",
    "select_n": "where",
    "integer_pow": "pow",
    "view": "reshape",
    "permute": "transpose",
    "matrix_transpose": "transpose",
    "getitem": "index",
    "dynamic_slice": "slice",
    "dynamic_update_slice": "write",
    "setitem": "write",
    "iota": "arange",
    "random_bits": "random",
    "reduce_window_max": "max_pool",
    "reduce_window_sum": "sum_pool",
    "scaled_dot_product_attention": "attention",
    "dot_product_attention": "attention",
    "detach": "stop_gradient",
}
_ACTIVATIONS = (
    "[cgsr]?elu|p?relu6?|leaky_?relu|silu|swish|mish|glu|tanh|(log_?)?(sigmoid|softmax)"
    "|soft(plus|sign)|hard_?(swish|silu|sigmoid|tanh)"
)
_ROLES = {
    Role.ATTENTION: r"(attention|attn)$",
    Role.NORM: r"(norm|normalization)(\dd)?$",
    Role.CONV: r"conv(olution)?(\dd|nd)?(transpose|local)?(\dd)?$",
    Role.LINEAR: r"(linear|dense)(general)?$|^(matmul|einsum|dot|addmm|tensordot)$",
    Role.EMBEDDING: r"embed(ding)?(bag)?$",
    Role.RECURRENT: r"(lstm|gru|rnn)(cell)?$",
    Role.POOL: r"pool(ing)?(\dd)?$|^(upsample|resize|interpolate)$",
    Role.ACTIVATION: rf"^({_ACTIVATIONS})$|activation$",
    Role.RANDOM: r"drop(out|path)(\dd)?$",
}


def op_name(node: Node) -> str:
    return _plain_name(node.call or node.title)


@lru_cache(maxsize=4096)
def _plain_name(name: str) -> str:
    return _NAMES.get(name, name.removeprefix("reduce_") if "window" not in name else name)


def has_ordered_operands(node: Node) -> bool:
    return node.kind in OP_KINDS and op_name(node) not in _COMMUTATIVE


@lru_cache(maxsize=4096)
def role_of(name: str) -> Role | None:
    """The role that a class's or an op's name suggests. A class's role only ever tints a box."""
    return next((role for role, form in _ROLES.items() if re.search(form, name.lower())), None)


def is_call(graph: Graph) -> bool:
    """Whether it is a module's or a grouped function's call, or the gradient of one."""
    return graph.kind == GraphKind.MODULE or (graph.kind == GraphKind.FUNCTION and bool(graph.type))


def is_transform(item: Node | Graph, *types: Transform) -> bool:
    """The type alone does not tell: a grouped function or a class may be called `backward`."""
    return isinstance(item, Graph) and item.type in types and item.kind == GraphKind.TRANSFORM


def is_backward(item: Node | Graph) -> bool:
    return is_transform(item, Transform.BACKWARD)


def backward_nodes(graph: Graph) -> set[str]:
    """The ids of the nodes in its backward passes."""
    return {node.id for part in graph.walk() if is_backward(part) for node in part.all_nodes()}


def is_sum(item: Node | Graph) -> bool:
    return item.title == "add" and not isinstance(item, Graph)


def is_method(graph: Graph) -> bool:
    """Whether it is a call that a module makes of another method of its own."""
    return graph.kind == GraphKind.FUNCTION and bool(graph.method)


def is_end(item: Node | Graph) -> bool:
    """Whether it is an input or an output."""
    return item.kind in END_KINDS


def is_level(graph: Graph) -> bool:
    """Whether it counts towards `--depth`. The model itself, a loop and a fold do not."""
    return graph.kind in (GraphKind.MODULE, GraphKind.FUNCTION) and bool(graph.path)


@lru_cache(maxsize=4096)
def stem(name: str) -> str:
    """A name without its number: block_3 and block_4 have the same."""
    return re.sub(r"[\W_]*\d+", "", name)


def span_text(first: str, last: str) -> str:
    """`block_0 … block_11`; a long name that they have in common is given once. Either may be
    such a text itself."""
    first, (start, _, last) = first.partition(" … ")[0], last.rpartition(" … ")
    last = re.sub(r"\d+([._]\d+)*$", "", start) * last[:1].isdigit() + last
    number = re.search(r"(?<![^\W_])\d+([._]\d+)*$|\d+$", last)
    is_long = len(first + last) > 24 and stem(first) == stem(last)
    is_short = is_long and number and first.startswith(last[: number.start()])
    return f"{first} … {number[0] if number and is_short else last}"


def picks_by_list(op: Node) -> bool:
    """Whether it indexes by several numbers that are written out, as `x[:, [2, 1, 0]]` does."""
    is_gather = op.title == "index" and "slice_sizes" in op.facts  # JAX's, with a constant.
    return is_gather or bool(re.search(r"\(-?\d+,", op.facts.get("index", "")))
