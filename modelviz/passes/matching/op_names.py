"""Sets of ops that do one job, under the names of every framework."""

from modelviz.passes.vocabulary import PLUMBING, RESHAPES, SLICES


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


LAYOUT = (PLUMBING | RESHAPES) | names(
    """moveaxis swapdims reshape_as ravel rearrange repeat repeat_interleave tile stop_gradient
    detach matrix_transpose atleast_1d atleast_2d atleast_3d astype asarray array"""
)
"""These move, copy or cast values, and compute none."""
TRANSPOSES = names("permute transpose swapaxes movedim moveaxis t T mT")
FLIPS = names("flip rev flip_sequences")
CUTS = SLICES | names("index select split_with_sizes tensor_split array_split")
JOINS = names("concat concatenate cat stack hstack")
PRODUCTS = names(
    """matmul dot dot_general einsum tensordot mm bmm linear addmm baddbmm inner mv addmv grouped_mm
    ragged_dot ragged_dot_general"""
)
LOOKUPS = names("embedding gather index take index_select take_along_axis dynamic_slice getitem")
RESIZES = names("interpolate upsample resize")
SUMS = names("sum reduce_sum mean")
MOMENTS = names("mean square pow")
"""What a norm that is written out starts with."""
MASKING = names("where select select_n masked_fill")
SCATTERS = names(
    """scatter-add scatter_add index_add segment_sum scatter_reduce index_reduce scatter-max
    scatter_max segment_max"""
)
WRITES = names("write index_copy index_put scatter")
CHOICES = names("topk top_k argmax")
COUNTING = names("arange iota cumsum")
