"""PyTorch ops: their titles and settings, and edges exactly where data flows."""

import itertools
import random

import pytest
from graphs import flows, titles
from torch_models import X, feeders, graph_of, net, nn, node, torch
from wiring import INPUTS, assert_wired_as, random_network

import modelviz

F = nn.functional


def add_in_place(parts):
    total = torch.zeros_like(parts[0])
    for part in parts:
        total += part
    return total


def add_through_slices(parts):
    rows = parts[0].new_zeros(len(parts), 2, 4)
    for i, part in enumerate(parts):
        rows[i] = part
    return rows.sum(0)


def add_through_a_view(parts):
    total = torch.zeros(8)
    for part in parts:
        total.view(2, 4).add_(F.dropout(part, training=False).contiguous())
    return total.view(2, 4)


def add_with_out(parts):
    return torch.sum(torch.stack(parts), 0, out=torch.empty(2, 4))


@pytest.mark.parametrize("needs_values", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_random_wiring(seed, needs_values):
    network = random_network(seed)
    styles = [sum, add_in_place, add_through_slices, add_through_a_view, add_with_out]

    @torch.no_grad()
    def forward(self, x0, x1):
        if needs_values:
            x0.sum().item()
        values = {"x0": x0, "x1": x1}
        for name, sources, style in network.steps:
            total = styles[style % len(styles)]([values[source] for source in sources])
            values[name] = getattr(self, name)(total).relu_()
        return {f"out_{name}": values[name] for name in network.outputs}

    model = net(forward, **{step.name: None for step in network.steps})
    graph = graph_of(model, *[modelviz.spec("f32[2,4]")] * len(INPUTS))
    assert_wired_as(graph, network)
    assert bool(graph.remark) == needs_values


def test_a_write_shows_in_the_views_that_overlap_it_and_no_other():
    def forward(self, x):
        whole = self.first(x)
        left, right, row = whole[:, :2], whole[:, 2:], whole[0]
        before = whole * 2
        left.add_(self.second(x)[:, :2])
        return {"whole": whole, "right": right, "row": row, "before": before}

    graph = graph_of(net(forward, first=None, second=None))
    reached = {name for name in titles(graph, "output") if flows(graph, "second", name)}
    assert reached == {"whole", "row"}


def test_regions_never_miss_an_overlap():
    from modelviz.capture.torch.recording.storage_regions import Region

    rng, cells = random.Random(0), torch.arange(120).view(4, 5, 6)

    def cut(size):
        start = rng.randrange(size)
        return slice(start, rng.randint(start + 1, size), rng.choice([1, 1, 2]))

    views = [cells[cut(4), cut(5), cut(6)].permute(rng.sample(range(3), 3)) for _ in range(60)]
    apart = 0
    for first, second in itertools.combinations(views, 2):
        if not Region.of(first).may_overlap(Region.of(second)):
            assert not set(first.flatten().tolist()) & set(second.flatten().tolist())
            apart += 1
    assert apart > 1000


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda old, new: old.copy_(new),
        lambda old, new: old.__setitem__(slice(None), new),
        lambda old, new: old.view(3, 4).copy_(new),
        lambda old, new: torch.neg(new, out=old),
    ],
)
def test_overwriting_ends_the_old_value(overwrite):
    def function(old, new):
        overwrite(old, new)
        return old

    graph = graph_of(function, X, X)
    assert flows(graph, "new", "output")
    assert not flows(graph, "old", "output")


@pytest.mark.parametrize(
    "lend",
    [
        lambda x, lender: x + torch.ones_like(lender),
        lambda x, lender: x + lender.new_zeros(lender.shape),
        lambda x, lender: x.to(lender).type_as(lender).expand_as(lender).view_as(lender),
        lambda x, lender: x.reshape(lender.size(0), lender.shape[1]).to(lender.device),
    ],
)
def test_lending_a_shape_is_no_flow(lend):
    graph = graph_of(lend, torch.ones(3, 4), torch.ones(3, 4))
    assert flows(graph, "x", "output")
    assert not flows(graph, "lender", "output")


def test_an_op_or_module_that_returns_its_input_is_not_upstream_of_other_readers():
    def forward(self, x):
        return {"through": self.skip(self.drop(x)), "beside": x + 1}

    graph = graph_of(net(forward, drop=nn.Dropout().eval(), skip=nn.Identity()))
    assert titles(graph) == ["add", "dropout", "identity"]
    assert flows(graph, "drop", "skip") and flows(graph, "skip", "through")
    assert not flows(graph, "drop", "beside") and not flows(graph, "skip", "beside")


def test_titles_and_settings():
    def function(x):
        y = 1 - (x / 2) @ x.T
        y **= 2
        y = torch.cat([y.softmax(-1), F.relu(y, inplace=True)], 1).permute(1, 0)[2:4]
        return torch.einsum("ij, kj -> ik", y, y)

    ops = [(n.title, n.settings) for n in graph_of(function).nodes if n.kind == "op"]
    assert ops == [
        ("div", {"right": "2"}),
        ("T", {}),
        ("matmul", {}),
        ("sub", {"left": "1"}),
        ("pow", {"right": "2"}),
        ("softmax", {"axis": "-1"}),
        ("relu", {}),
        ("cat", {"axis": "1"}),
        ("permute", {"permutation": "1,0"}),
        ("getitem", {}),
        ("einsum", {"equation": "ij,kj->ik"}),
    ]


def test_edges_come_in_operand_order_from_the_right_port():
    def function(x):
        first, second = x.chunk(2, dim=1)
        return second.exp() - first.sin()

    graph = graph_of(function)
    assert feeders(graph, node(graph, "sub")) == ["exp", "sin"]
    assert [e.port for e in graph.edges if e.source == node(graph, "chunk").id] == [1, 0]
    assert node(graph, "sub").source.startswith("test_torch_flow.py:")


@pytest.mark.parametrize("training", [True, False])
def test_what_draws_is_random(training):
    def forward(self, x):
        attended = F.scaled_dot_product_attention(x[None, None], x[None, None], x[None, None])
        return self.drop(attended) + torch.rand(4) + torch.randn_like(x), self.leaky(x)

    graph = graph_of(net(forward, drop=nn.Dropout(), leaky=nn.RReLU()).train(training))
    assert titles(graph, "random") == ["rand", "randn_like", *["dropout", "rrelu"] * training]
    assert feeders(graph, node(graph, "dropout")) == ["scaled_dot_product_attention"]
    assert feeders(graph, node(graph, "randn_like")) == []


class Tagged(torch.Tensor):
    def doubled(self):
        return self * self.factor


def test_tensor_subclasses():
    x = torch.ones(3, 4).as_subclass(Tagged)
    x.factor = 2
    model = net(lambda self, x: self.fc(x.doubled()).as_subclass(torch.Tensor).exp(), fc=None)
    graph = graph_of(model, x)
    assert sorted(titles(graph)) == ["exp", "linear", "mul"]
    assert flows(graph, "x", "fc") and flows(graph, "fc", "output") and not graph.remark


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x

    @staticmethod
    def backward(context, gradient):
        return -gradient


def scripted(x):
    return torch.tanh(x) * 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: Reverse.apply,
        lambda: torch.jit.script(scripted),
        lambda: torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.ReLU())),
        lambda: torch.vmap(torch.sin),
        lambda: torch.func.grad(lambda x: x.sin().sum()),
        lambda: lambda x: torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=False),
        lambda: lambda x: torch.cond(x.sum() > 0, lambda: x.sin(), lambda: x.cos(), ()),
        lambda: lambda x: x.data.cuda().to("cuda:1").type(torch.FloatTensor).cpu(),
        lambda: lambda x: x + torch.Tensor([1, 2, 3, 4]) + torch.ones(4, device="cuda"),
        lambda: lambda x: torch.tensor(x.detach().numpy()),
        lambda: lambda x: torch.ones(3, 4) * x.max().item(),
        lambda: lambda x: torch.sparse.mm(torch.eye(3).to_sparse(), x),
        lambda: lambda x: torch.inference_mode()(lambda: x.clone().mul_(2).view(3, 4))().clone(),
    ],
)
def test_no_edge_is_lost_in(make):
    model = net(lambda self, x: self.last(self.middle(self.first(x))), first=None, last=None)
    model.middle = make()
    graph = graph_of(model)
    assert flows(graph, "first", "last")
    assert graph.params == sum(p.numel() for p in model.parameters())


def test_autocast_shows_in_the_dtypes():
    model = net(torch.autocast("cpu")(lambda self, x: self.fc(x)), fc=None)
    assert node(graph_of(model), "output").outputs == ("bf16[3,4]",)
