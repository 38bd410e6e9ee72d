"""What users call things: the names of ops, the ops that are mere plumbing, and roles."""

import re

from modelviz.ir.graph import Graph, GraphKind, Node, NodeKind


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PLUMBING = _words(
    """broadcast_in_dim convert_element_type squeeze expand_dims copy copy_p identity name carry
    scan_output device_put sharding_constraint reshard mesh_cast pvary pcast reduce_precision
    optimization_barrier random_seed random_split random_fold_in random_wrap random_unwrap
    random_clone to type type_as float half bfloat16 double long int bool cpu cuda contiguous clone
    expand expand_as broadcast_to unsqueeze data alias as_tensor requires_grad zeros ones full empty
    zeros_like ones_like full_like empty_like new_zeros new_ones new_full new_empty"""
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

_NAMES = {
    "dot_general": "matmul",
    "mm": "matmul",
    "bmm": "matmul",
    "conv_general_dilated": "conv",
    "logistic": "sigmoid",
    "swish": "silu",
    "concatenate": "concat",
    "cat": "concat",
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
    "attention": r"(attention|attn)$",
    "norm": r"(norm|normalization)(\dd)?$",
    "conv": r"conv(olution)?(\dd|nd)?(transpose|local)?(\dd)?$",
    "linear": r"(linear|dense)(general)?$|^(matmul|einsum|dot|addmm|tensordot)$",
    "embedding": r"embed(ding)?(bag)?$",
    "recurrent": r"(lstm|gru|rnn)(cell)?$|cell$",
    "pool": r"pool(ing)?(\dd)?$|^(upsample|resize|interpolate)$",
    "activation": rf"^({_ACTIVATIONS})$|activation$",
    "random": r"drop(out|path)(\dd)?$",
}
_MAY_HOLD = {
    "attention": (12, ("attention",)),
    "recurrent": (12, ("recurrent", "embedding")),
    "norm": (6, ("conv",)),
}
"""By role: how many calls a single layer may make, and roles that none of them has."""
_PATTERNS = {role: re.compile(pattern, re.IGNORECASE) for role, pattern in _ROLES.items()}


def op_name(node: Node) -> str:
    name = node.call or node.title
    return _NAMES.get(name, name.removeprefix("reduce_") if "window" not in name else name)


def has_ordered_operands(node: Node) -> bool:
    return node.kind in (NodeKind.OP, NodeKind.RANDOM) and op_name(node) not in _COMMUTATIVE


def role_of(name: str) -> str:
    """The role that a class or op name suggests, or ""."""
    return next((role for role, pattern in _PATTERNS.items() if pattern.search(name)), "")


def is_call(graph: Graph) -> bool:
    """Whether it is a module's or a grouped function's call, or the gradient of one."""
    return graph.kind == GraphKind.MODULE or (graph.kind == GraphKind.FUNCTION and bool(graph.type))


def is_transform(item: Node | Graph, *types: str) -> bool:
    """The type alone does not tell: a grouped function or a class may be called `backward`."""
    return isinstance(item, Graph) and item.kind == GraphKind.TRANSFORM and item.type in types


def is_backward(item: Node | Graph) -> bool:
    return is_transform(item, "backward")


def is_end(item: Node | Graph) -> bool:
    """Whether it is an input or an output, or several of them taken together."""
    if isinstance(item, Graph):
        return item.kind == "range" and item.type in ("input", "output")
    return is_end(item.inner) if item.inner else item.kind in (NodeKind.INPUT, NodeKind.OUTPUT)


def is_level(graph: Graph) -> bool:
    """Whether it counts towards `--depth`. The model itself, a loop and a fold do not."""
    return graph.kind in (GraphKind.MODULE, GraphKind.FUNCTION) and bool(graph.path)


def is_layer(graph: Graph) -> bool:
    """Whether a reader thinks of it as one thing: a known kind of layer, or a call of no other."""
    if not is_call(graph) or (
        graph.kind == GraphKind.FUNCTION and graph.method and graph.subgraphs
    ):
        return False
    below = [part for part in graph.walk() if part is not graph and is_call(part)]
    if not below:
        return not (graph.kind == GraphKind.FUNCTION and graph.method)
    # A CharRNN is a network, and a BertAttention holds an attention and a residual.
    role = role_of(graph.type)
    most, never = _MAY_HOLD.get(role, (int(bool(role)), ()))
    holds_more = any(
        part.copies or role_of(part.type) in never for part in below if part.path != graph.path
    )
    return len(below) <= most and not holds_more


def stem(name: str) -> str:
    """A name without its number: block_3 and block_4 have the same."""
    return re.sub(r"[\W_]*\d+", "", name)


def span_text(first: str, last: str) -> str:
    """`block_0 … block_11`; a long name that they have in common is given once."""
    number = re.search(r"\d+$", last)
    is_long = len(first + last) > 24 and stem(first) == stem(last)
    return f"{first} … {number[0] if number and is_long else last}"
