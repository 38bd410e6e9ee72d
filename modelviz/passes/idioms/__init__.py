"""Says ops in the field's words. Each idiom is a function that is tried on every unit.

It follows the wires from that unit (`matching/search.py`), and calls `group` if they match.
"""

from collections.abc import Callable, Iterable
from operator import attrgetter

from modelviz.passes.idioms.activation import (
    find_activation,
    find_formula,
    find_scaled_activation,
    find_softmax,
)
from modelviz.passes.idioms.arithmetic import find_arithmetic
from modelviz.passes.idioms.attention import (
    find_additive_attention,
    find_attention,
    find_linear_attention,
)
from modelviz.passes.idioms.attention_block import find_attention_block, find_heads
from modelviz.passes.idioms.balancing_loss import find_balancing_loss
from modelviz.passes.idioms.branches import find_branches
from modelviz.passes.idioms.cache import find_cache
from modelviz.passes.idioms.chunked_scan import find_chunked_scan
from modelviz.passes.idioms.collective import find_collective
from modelviz.passes.idioms.conv import (
    find_conv,
    find_conv_block,
    find_norm_pair,
    find_separable_conv,
)
from modelviz.passes.idioms.dense import find_deep_mlp, find_dense_layers
from modelviz.passes.idioms.dropout import find_dropout
from modelviz.passes.idioms.embedding import (
    find_blended_rows,
    find_embedding,
    find_positions,
    find_tokens,
)
from modelviz.passes.idioms.experts import find_experts
from modelviz.passes.idioms.factorization import find_factorization
from modelviz.passes.idioms.leaky import find_leaky_rectifier
from modelviz.passes.idioms.linear import find_linear, find_split
from modelviz.passes.idioms.lora import find_dora, find_lora, name_adapted
from modelviz.passes.idioms.losses import find_loss
from modelviz.passes.idioms.mask_token import find_mask_token
from modelviz.passes.idioms.message_passing import find_message_passing
from modelviz.passes.idioms.mixed_conv import find_mixed_conv
from modelviz.passes.idioms.mlp import find_gated_linear, find_mlp
from modelviz.passes.idioms.modulated_conv import find_modulated_conv
from modelviz.passes.idioms.modulation import (
    find_modulation,
    find_modulation_layer,
    find_modulation_table,
)
from modelviz.passes.idioms.norm import find_input_norm, find_norm
from modelviz.passes.idioms.patches import find_patch_embedding, find_patch_merging
from modelviz.passes.idioms.plain_words import find_plain_word, find_product
from modelviz.passes.idioms.pool import find_pool
from modelviz.passes.idioms.quantization import find_commitment_loss, find_quantization
from modelviz.passes.idioms.recurrent import (
    find_fused_recurrence,
    find_gru,
    find_lstm,
    find_packing,
    find_state_reset,
)
from modelviz.passes.idioms.response_norm import find_response_norm
from modelviz.passes.idioms.reversal import find_reversal
from modelviz.passes.idioms.rotary import find_partial_rotary, find_rotary, find_rotary_table
from modelviz.passes.idioms.sampling import find_sampling
from modelviz.passes.idioms.selections import find_selection, find_sum_in_part
from modelviz.passes.idioms.shuffle import find_shuffle
from modelviz.passes.idioms.similarity import find_contrastive_loss, find_similarity
from modelviz.passes.idioms.sinusoids import find_fourier_features, find_sinusoids
from modelviz.passes.idioms.snake import find_snake
from modelviz.passes.idioms.squared_difference import find_squared_difference
from modelviz.passes.idioms.squeeze_excite import find_squeeze_excite
from modelviz.passes.idioms.total import find_total
from modelviz.passes.idioms.train_step import find_phases
from modelviz.passes.idioms.weight_decay import find_weight_decay
from modelviz.passes.idioms.zero_padding import find_zero_padding
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.units import Unit

_IDIOMS = (
    find_conv,
    find_mixed_conv,
    find_separable_conv,
    find_linear,
    find_embedding,
    find_blended_rows,
    find_fused_recurrence,
    find_packing,
    find_response_norm,
    find_norm,
    find_input_norm,
    find_modulated_conv,
    find_dropout,
    find_pool,
    find_lora,
    find_dora,
    find_rotary,
    find_partial_rotary,
    find_rotary_table,
    find_sinusoids,
    find_fourier_features,
    find_softmax,
    find_attention,
    find_heads,
    find_cache,
    find_formula,
    find_snake,
    find_leaky_rectifier,
    find_activation,
    find_lstm,
    find_gru,
    find_state_reset,
    find_reversal,
    find_chunked_scan,
    find_additive_attention,
    find_linear_attention,
    find_quantization,
    find_balancing_loss,
    find_experts,
    find_squeeze_excite,
    find_modulation,
    find_modulation_layer,
    find_modulation_table,
    find_patch_embedding,
    find_patch_merging,
    find_scaled_activation,
    find_conv_block,
    find_mlp,
    find_gated_linear,
    find_attention_block,
    find_norm_pair,
    find_branches,
    find_message_passing,
    find_similarity,
    find_contrastive_loss,
    find_factorization,
    find_sampling,
    find_shuffle,
    find_zero_padding,
    find_mask_token,
    find_tokens,
    find_positions,
    find_loss,
    find_weight_decay,
    find_squared_difference,
    find_commitment_loss,
    find_dense_layers,
    find_deep_mlp,
)
"""In the order in which they are tried: each sees the layers of those before it as single units."""
_PLAIN_IDIOMS = (
    find_collective,
    find_total,
    find_sum_in_part,
    find_selection,
    find_plain_word,
    find_split,
    name_adapted,
)
"""Those that are tried on what is left."""


def recognise(net: Net) -> None:
    """Regroups the net's tree, and sets the `idiom` of each block that is one."""
    _try(net, _IDIOMS)


def name_the_rest(net: Net) -> None:
    """Finds words for what is neither an idiom nor in `net.side`."""
    _try(net, _PLAIN_IDIOMS)
    find_phases(net)
    find_arithmetic(net)
    _try(net, [find_product])


def _try(net: Net, idioms: Iterable[Callable[[Net, Unit], None]]) -> None:
    units = [unit for unit in net.current() if unit.step.id not in net.side]
    for find in idioms:
        if any(map(attrgetter("merged"), units)):
            units = [*dict.fromkeys(map(attrgetter("outermost"), reversed(units)))][::-1]
        for unit in units:
            if not unit.merged:
                find(net, unit)
