"""Says ops in the field's words. Each idiom is a function that is tried on every unit.

It follows the wires from that unit (`units.py`), and calls `matching.group` if they match.
"""

from modelviz.passes.idioms.activation import find_activation, find_formula
from modelviz.passes.idioms.attention import find_attention
from modelviz.passes.idioms.conv import find_conv, find_conv_block
from modelviz.passes.idioms.dropout import find_dropout
from modelviz.passes.idioms.embedding import find_embedding
from modelviz.passes.idioms.linear import find_linear
from modelviz.passes.idioms.mlp import find_mlp, find_squeeze_excite
from modelviz.passes.idioms.net import Net
from modelviz.passes.idioms.norm import find_norm
from modelviz.passes.idioms.pool import find_pool
from modelviz.passes.idioms.rotary import find_rotary, find_waves

IDIOMS = (
    find_conv,
    find_linear,
    find_embedding,
    find_norm,
    find_dropout,
    find_pool,
    find_rotary,
    find_waves,
    find_attention,
    find_formula,
    find_activation,
    find_squeeze_excite,
    find_conv_block,
    find_mlp,
)
"""In the order in which they are tried: each sees the layers of those before it as single units."""


def recognise(net: Net) -> None:
    """Regroups the net's tree, and sets the `idiom` of each block that is one."""
    units = net.current()
    for find in IDIOMS:
        units = list(dict.fromkeys(unit.outermost for unit in reversed(units)))[::-1]
        for unit in units:
            if not unit.merged:
                find(net, unit)
