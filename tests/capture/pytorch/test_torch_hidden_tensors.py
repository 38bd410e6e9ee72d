"""Tensors in objects, subclasses and functions keep their edges, or a remark says they do not."""

import concurrent.futures

import numpy as np
import pytest
from graphs import flows, titles
from older import needs
from torch_models import X, feeders, graph_of, net, nn, node, torch

import modelviz


class Holder:
    def __init__(self, **tensors):
        vars(self).update(tensors, owner=self)


def specs(graph, kind):
    return {n.title: n.outputs[0] for n in graph.all_nodes() if n.kind == kind}


def test_objects_in_and_out():
    def model(batch):
        batch.seen = batch.edges @ batch._store.x
        return batch.seen.sum(), Holder(state=batch.seen.exp(), old=batch.edges.shape)

    batch = Holder(edges=torch.ones(5, 5), _store=Holder(x=torch.ones(5, 2)))
    graph = graph_of(model, batch)
    assert specs(graph, "input") == {"batch.edges": "f32[5,5]", "batch.x": "f32[5,2]"}
    assert specs(graph, "output") == {"output.0": "f32[]", "output.1.state": "f32[5,2]"}
    assert flows(graph, "batch.x", "output.1.state") and not hasattr(batch, "seen")


class Slotted:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


def test_objects_with_slots():
    graph = graph_of(lambda given: Slotted(torch.exp(given.x)), Slotted(torch.ones(2)))
    assert flows(graph, "given.x", "x")


@pytest.mark.parametrize(
    "convert", [torch.from_numpy, torch.tensor, lambda a: torch.from_numpy(torch.tensor(a).numpy())]
)
def test_a_numpy_array_is_an_input(convert):
    graph = graph_of(lambda image: torch.exp(convert(image)), np.ones((2, 3), "float32"))
    assert specs(graph, "input") == {"image": "f32[2,3]"} and flows(graph, "image", "output")
    assert "leave PyTorch" not in graph.remark
    scaled = graph_of(lambda image: torch.exp(convert(image / 2)), np.ones((2, 3), "float32"))
    assert "values of image leave" in scaled.remark


def test_an_optimizer_among_the_arguments_is_no_data():
    layer = nn.Linear(4, 4)
    optimizer = torch.optim.Adam(layer.parameters())

    def step(optimizer, x):
        layer(x).sum().backward()
        optimizer.step()

    step(optimizer, torch.ones(4))
    graph = graph_of(step, optimizer, X)
    assert titles(graph, "input") == ["x"] and "optimizer.state.0.exp_avg" in titles(graph, "const")


@needs("transformers", "5")
def test_a_cache_counts_where_the_call_gives_one():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_embd=12, n_head=2, vocab_size=9)
    model, tokens = transformers.GPT2Model(config).eval(), torch.ones(1, 4, dtype=torch.long)
    assert titles(graph_of(model, tokens), "output") == ["last_hidden_state"]
    graph = graph_of(model, tokens[:, :1], past_key_values=model(tokens).past_key_values)
    assert list(specs(graph, "input").values()).count("f32[1,2,4,6]") == 2
    assert list(specs(graph, "output").values()).count("f32[1,2,5,6]") == 2


@pytest.mark.parametrize(
    ("leave", "spec"),
    [
        (lambda y: y.numpy(), "f32[3,4]"),
        (lambda y: y.numpy()[0], "f32[4]"),
        (lambda y: y.tolist(), "f32[3,4]"),
        (lambda y: y.sum().item(), "f32[]"),
        (lambda y: torch.distributions.Categorical(logits=y), "f32[3,4]"),
    ],
)
def test_results_that_are_no_tensors(leave, spec):
    graph = graph_of(lambda x: leave(torch.exp(x)))
    ((name, found),) = specs(graph, "output").items()
    assert found == spec and flows(graph, "x", name) and "leave PyTorch" not in graph.remark


@pytest.mark.parametrize("use", [lambda x, n: x + n, lambda x, n: x[:n], lambda x, n: x[n]])
def test_an_integer_keeps_its_edge_and_an_equal_one_gets_none(use):
    def model(x, counts):
        count = counts[0].item()
        return {"given": use(x, count), "fixed": use(x, 2)}

    graph = graph_of(model, torch.ones(3, 4), torch.tensor([2]))
    assert flows(graph, "counts", "given") and not flows(graph, "counts", "fixed")
    *_, given, fixed = (node for node in graph.all_nodes() if node.kind == "op")
    assert (given.facts, given.part) == (
        fixed.facts,
        fixed.part,
    ) and "leave PyTorch" not in graph.remark


def test_a_list_of_sizes_keeps_its_edge_and_an_equal_list_gets_none():
    def model(x, sizes):
        lengths = sizes.tolist()
        return {"cut": torch.split(x, lengths)[0], "fixed": x.exp().split([1, 2])[0]}

    graph = graph_of(model, X, torch.tensor([1, 2]))
    assert flows(graph, "sizes", "cut") and not flows(graph, "sizes", "fixed")
    assert "leave PyTorch" not in graph.remark


def elsewhere(x):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return torch.relu(pool.submit(torch.exp, x).result())


def looping(x):
    return torch.while_loop(lambda x: x.sum() < 9, lambda x: (x + 1,), (x,))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda x: torch.from_numpy(x.numpy() * 2), "values of numpy at test_torch_hidden"),
        (lambda x: torch.ones(2) * (x.sum().item() + 1), "values of item"),
        (elsewhere, "out of sight"),
        (lambda x: nn.Parameter(x.exp()) * 2, "makes an nn.Parameter from other values"),
        pytest.param(looping, "inside while_loop", marks=needs("torch", "2.5")),
    ],
)
def test_what_cannot_be_followed_is_said(model, words):
    assert words in graph_of(model).remark


def test_a_jagged_batch():
    batch = torch.nested.nested_tensor([torch.ones(2, 4), torch.ones(3, 4)], layout=torch.jagged)
    graph = graph_of(nn.Sequential(nn.Linear(4, 6), nn.ReLU()), batch)
    assert flows(graph, "input", "output") and specs(graph, "output") == {"output": "f32[2,?,6]"}
    assert node(graph, "linear").flops == 2 * 5 * 4 * 6


@pytest.mark.filterwarnings("ignore")
def test_attention_over_a_jagged_batch_that_the_model_makes():
    def model(x):
        rows = torch.nested.nested_tensor_from_jagged(x, torch.tensor([0, 2, 5]))
        heads = rows.unflatten(-1, (2, 8)).transpose(1, 2)
        attended = nn.functional.scaled_dot_product_attention(heads, heads, heads)
        return attended.transpose(1, 2).values()

    graph = graph_of(model, torch.ones(5, 16))
    assert flows(graph, "x", "output") and node(graph, "scaled_dot_product_attention").flops is None


@pytest.mark.filterwarnings("ignore")
def test_quantised_weights_are_parameters():
    model = nn.Sequential(nn.Linear(4, 8), nn.LSTM(8, 2))
    graph = graph_of(
        torch.ao.quantization.quantize_dynamic(model, {nn.Linear, nn.LSTM}), torch.ones(3, 1, 4)
    )
    assert graph.params == sum(parameter.numel() for parameter in model.parameters())
    assert node(graph, "0.weight").outputs[0].nbytes == 32 and "0.weight" in feeders(
        graph, node(graph, "linear_dynamic")
    )


def test_unread_buffers_have_a_size_and_no_node(tmp_path):
    model = nn.Linear(4, 4)
    model.register_buffer("queue", torch.zeros(100))
    modelviz.trace(model, X).save(tmp_path / "net.json")
    diagram = modelviz.load(tmp_path / "net.json")
    assert diagram.summary().total["bytes"] == 4 * 120 and not titles(diagram.graph, "state")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "costly",
    [
        lambda x: torch.fft.fft2(x),
        lambda x: torch.linalg.svd(x),
        lambda x: torch.cdist(x, x, 1),
        lambda x: torch.eye(3).to_sparse_csr() @ x,
    ],
)
def test_what_has_no_formula_is_not_free(costly):
    assert modelviz.trace(costly, torch.ones(3, 4)).summary().total["flops"] is None


@pytest.mark.filterwarnings("ignore")
def test_scripted_inputs_have_their_names():
    graph = graph_of(torch.jit.script(nn.Bilinear(4, 4, 2)), X, X)
    assert titles(graph, "input") == ["input1", "input2"]


def test_a_sparse_buffer_that_is_not_read_needs_no_real_run():
    model = nn.Linear(4, 4)
    model.register_buffer("heads", torch.eye(3, dtype=torch.bool).to_sparse())
    graph = graph_of(model)
    assert not graph.remark and graph.unused_state == {"heads": "bool[3,3]"}


def test_a_sparse_tensor_that_is_read_has_its_entries():
    graph = modelviz.trace(lambda edges: edges.indices(), torch.eye(3).to_sparse()).graph
    assert node(graph, "output").outputs == ("i64[2,3]",)


def test_a_sparse_product_is_drawn_even_if_the_model_would_catch_its_failure():
    def model(edges, x):
        try:
            return edges @ x
        except RuntimeError:
            return x.sin()

    assert titles(modelviz.trace(model, torch.eye(3).to_sparse(), X).graph) == ["matmul"]


def test_values_that_leave_at_one_place_name_no_others():
    def model(x):
        return x * len([row.tolist() for row in x])

    remark = modelviz.trace(model, X).graph.remark
    assert "leave PyTorch" in remark and "and others" not in remark


def test_both_branches_of_a_cond():
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: self.a(x).relu(), lambda x: self.b(x), (x,))

    graph = graph_of(net(forward, a=None, b=None))
    branches = {g.title: g.subgraphs[0].path for g in graph.walk() if g.type == "branch"}
    assert branches == {"true": "a", "false": "b"} and not graph.remark
    assert sorted(feeders(graph, node(graph, "select"))) == ["gt", "linear", "relu"]


@needs("torch", "2.5")
@pytest.mark.filterwarnings("ignore")
def test_flex_attention_shows_its_functions():
    from torch.nn.attention import flex_attention as flex

    def forward(self, x):
        blocks = flex.create_block_mask(lambda b, h, i, j: i >= j, None, None, 8, 8, device="cpu")
        return flex.flex_attention(
            self.query(x),
            x[:, :1],
            x[:, :1],
            lambda s, b, h, i, j: s + self.slopes[h] * (i - j),
            blocks,
            enable_gqa=True,
        )

    graph = graph_of(
        net(forward, query=None, slopes=nn.Parameter(torch.ones(2))), torch.ones(1, 2, 8, 4)
    )
    assert ["slopes", "view"] in [
        sorted(feeders(graph, n)) for n in graph.all_nodes()
    ] and not graph.remark
    assert node(graph, "masked_fill").facts["mask"] == "causal" and "amax" not in titles(graph)
    assert [n.flops for n in graph.all_nodes() if n.title == "matmul"] == [2 * 2 * 8 * 8 * 4] * 2
