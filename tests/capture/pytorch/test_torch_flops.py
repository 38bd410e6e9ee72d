"""PyTorch's FLOPs, against its own counter."""

import pytest
from graphs import flows
from torch_models import X, graph_of, net, nn, node, torch

from modelviz.ir.measure import Flops, flops_of

LAYERS = {
    "linear": (lambda: nn.Linear(8, 3), (2, 5, 8)),
    "conv": (lambda: nn.Conv2d(4, 6, 3, stride=2, padding=1), (2, 4, 9, 9)),
    "dilated": (lambda: nn.Conv1d(4, 6, 3, dilation=2), (2, 4, 9)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, stride=2), (2, 4, 5, 5)),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0), (5, 2, 8)),
    "lstm": (lambda: nn.LSTM(8, 6, 2, bidirectional=True), (5, 2, 8)),
    "gru": (lambda: nn.GRU(8, 6), (5, 2, 8)),
    "einsum": (lambda: net(lambda self, x: torch.einsum("bij,bkj->bik", x, x)), (2, 5, 8)),
    "grouped": (lambda: nn.Conv2d(4, 6, 3, groups=2), (2, 4, 9, 9)),
}


def counted(function, *args):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        function(*args)
    assert counter.get_total_flops()
    return Flops(counter.get_total_flops(), True)


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_forward(name, real):
    """The counter skips the CPU's fused kernels, so it is run on meta tensors."""
    make, shape = LAYERS[name]
    layer = make()
    graph = graph_of(lambda x: (real and x.sum().item(), layer(x)), torch.ones(shape))
    assert flops_of(graph) == counted(make().to("meta"), torch.ones(shape, device="meta"))


@pytest.mark.parametrize("name", sorted(LAYERS.keys() - {"grouped"}))
def test_backward(name):
    make, shape = LAYERS[name]
    layer, x = make().to("meta"), torch.ones(shape, device="meta", requires_grad=True)

    def step(x):
        first(layer(x)).sum().backward()
        return x.grad

    graph = graph_of(step, x)
    assert flops_of(graph) == counted(step, x)
    assert flows(graph, "x", "output")


def test_the_backward_pass_of_a_grouped_convolution_is_twice_the_forward():
    """PyTorch's counter overlooks the groups in the weight's gradient."""
    layer, x = nn.Conv2d(4, 6, 3, groups=2), torch.ones(2, 4, 9, 9, requires_grad=True)
    graph = graph_of(lambda x: torch.autograd.grad(layer(x).sum(), [x, layer.weight]), x)
    assert node(graph, "convolution_backward").flops == 2 * node(graph, "conv2d").flops


def test_inference_mode_counts_the_same():
    with torch.inference_mode():
        assert flops_of(graph_of(nn.Linear(4, 5))) == (2 * 3 * 4 * 5, True)


def test_a_custom_kernel_is_unknown():
    @torch.library.custom_op("modelviz_test::mystery", mutates_args=())
    def mystery(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    mystery.register_fake(torch.empty_like)
    graph = graph_of(net(lambda self, x: mystery(self.fc(x)), fc=None), X)
    assert node(graph, "mystery").flops is None
    assert flops_of(graph) == (2 * 3 * 4 * 4, False)


def test_a_custom_kernel_with_a_registered_formula_is_counted():
    from torch.utils.flop_counter import register_flop_formula

    @torch.library.custom_op("modelviz_test::known", mutates_args=())
    def known(x: torch.Tensor, *, rounds: int) -> torch.Tensor:
        return x.clone()

    known.register_fake(lambda x, rounds: torch.empty_like(x))

    @register_flop_formula(torch.ops.modelviz_test.known)
    def formula(x_shape, rounds, out_shape):
        return rounds * x_shape[0] * out_shape[1]

    graph = graph_of(net(lambda self, x: known(self.fc(x), rounds=5), fc=None), X)
    assert flops_of(graph) == (2 * 3 * 4 * 4 + 5 * 3 * 4, True)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: torch.linalg.pinv(x),
        lambda x: torch.hspmm(x.to_sparse(), x),
        lambda x: torch.sparse.mm(x.to_sparse(), x.to_sparse()),
        lambda x: torch.sparse.sampled_addmm(x.to_sparse_csr(), x, x),
    ],
)
def test_sparse_products_and_solvers_are_not_free(model):
    assert any(node.flops is None for node in graph_of(model, torch.eye(4)).all_nodes())
