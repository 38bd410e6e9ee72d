"""`Node.facts`: whatever decides a result is there, in one spelling, and nothing else is."""

import numpy as np
import pytest
from torch_models import graph_of, net, nn, node, torch

import modelviz

F = nn.functional
X = modelviz.spec("f32[2,6,6]")
attention = F.scaled_dot_product_attention


def facts(model, *args):
    graph = graph_of(model, *(args or (torch.ones(2, 6, 6),)))
    return [n.facts for n in graph.all_nodes() if n.facts]


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (
            {"axis": "2"},
            [
                lambda x: x.softmax(-1),
                lambda x: torch.softmax(x, 2),
                lambda x: F.softmax(x, dim=-1),
                lambda x: x.sum(axis=-1, keepdims=True),
                lambda x: x.max(2),
                lambda x: x.chunk(2, -1),
                lambda x: x.split(3, dim=2),
                lambda x: torch.stack([x, x], -2),
                lambda x: x.sort(),
            ],
        ),
        ({"axis": "0"}, [lambda x: torch.cat([x, x]), lambda x: torch.cat((x, x), dim=-3)]),
        (
            {"axis": "1,2"},
            [
                lambda x: x.transpose(-1, -2),
                lambda x: torch.transpose(x, 1, 2),
                lambda x: x.mean((2, 1)),
                lambda x: x.flip(2, 1),
            ],
        ),
        ({"axis": "2,0,1"}, [lambda x: x.permute(2, 0, 1), lambda x: x.permute([-1, 0, 1])]),
        ({"right": "1"}, [lambda x: x + 1, lambda x: 1.0 + x, lambda x: x.add(1, alpha=1)]),
        ({"left": "1"}, [lambda x: 1 - x]),
        (
            {"right": "0.123456789"},
            [lambda x: x * 0.123456789, lambda x: x / np.float64(0.123456789)],
        ),
        ({"max": "1", "min": "0"}, [lambda x: x.clamp(0, 1), lambda x: x.clamp(max=1.0, min=0.0)]),
        ({"other": "3"}, [lambda x: x > 3, lambda x: x.eq(3.0)]),
        ({"rate": "0.5"}, [lambda x: F.dropout(x), lambda x: torch.dropout(x, 0.5, True)]),
        ({"kernel": "2"}, [lambda x: F.max_pool2d(x, 2), nn.MaxPool2d((2, 2)), nn.AvgPool2d(2)]),
        ({"stride": "2"}, [nn.Conv1d(6, 6, 3, stride=2)]),
        ({"eps": "1e-06"}, [nn.LayerNorm(6, eps=1e-6)]),
        ({"correction": "0", "axis": "2"}, [lambda x: x.var(-1, correction=0)]),
        ({"correction": "0"}, [lambda x: x.var(False), lambda x: x.std(unbiased=False)]),
        ({"equation": "abc->acb"}, [lambda x: torch.einsum("bij -> bji", x)]),
        ({"index": ":,(0,2)"}, [lambda x: x[:, [0, 2]]]),
        ({"part": "[:,1]", "fill": "0"}, [lambda x: x.__setitem__((slice(None), 1), 0.0)]),
        ({"operands": "self,max"}, [lambda x: x.clamp(max=x)]),
        (
            None,
            [
                lambda x: x.view(-1, 6).flatten(0).unsqueeze(0).to(torch.float16),
                lambda x: F.dropout(x, 0.1, training=False),
                lambda x: F.dropout(x, 0.0),
                lambda x: attention(x, value=x, key=x),
                lambda x: F.relu(x, inplace=False),
                lambda x: attention(x, x, x, dropout_p=0.0, scale=6**-0.5),
                lambda x: x[:, 0] + torch.arange(0, 6, 1),
                nn.Linear(6, 2),
                nn.BatchNorm1d(6, momentum=0.3).eval(),
            ],
        ),
    ],
)
def test_static_arguments_have_one_spelling(expected, spellings):
    for position, spelling in enumerate(spellings):
        assert facts(spelling) == [expected] * bool(expected), position


def test_a_number_from_a_tensor_is_no_fact():
    assert facts(lambda x: x * x.sum().item()) == [{"right": "*"}]


class Tables(nn.Module):
    def __init__(self, base=10.0):
        super().__init__()
        table = torch.empty(6, 6)
        table[:, 0::2] = base ** -torch.arange(3.0)
        table[:, 1::2] = torch.tensor([1.0, base, 3.0])
        self.register_buffer("table", table)
        self.register_buffer("from_numpy", torch.ones(6) * torch.from_numpy(np.full(6, base, "f")))
        self.plain = torch.full((6,), base).cumsum(0)

    def forward(self, x):
        return x * self.table + self.from_numpy - self.plain


def values(model):
    return [found["value"] for found in facts(model, X) if "value" in found]


def test_a_fixed_buffer_has_the_same_digest_with_weights_and_without():
    assert values(Tables) == values(Tables()) != values(Tables(20.0))
    assert len({*values(Tables()), *values(Tables(20.0))} - {"unknown"}) == 6


def test_what_has_no_values_is_unknown():
    with torch.device("meta"):
        blank = net(lambda self, x: x + self.table, table=torch.ones(6))

    class Drawn(Tables):
        def __init__(self):
            super().__init__()
            nn.init.normal_(self.table)
            self.plain = self.plain + torch.randn(6)

    assert values(blank) == ["unknown"]
    assert [value == "unknown" for value in values(Drawn)] == [True, False, True]


def test_statistics_and_learned_values_stay_out():
    def average(self, x):
        self.total = 0.9 * self.total + x.mean()
        return x - self.total - self.count.add_(1) - self.free

    model = net(average, free=torch.ones(6, requires_grad=True))
    model.register_buffer("total", torch.zeros(()))
    model.register_buffer("count", torch.zeros(()))
    normed = nn.utils.parametrizations.spectral_norm(nn.Linear(6, 6))
    assert values(nn.Sequential(model, nn.BatchNorm1d(6), normed).eval()) == []


def test_frozen_parameters():
    model = nn.Linear(6, 6)
    model.bias.requires_grad_(False)
    graph = graph_of(model, X)
    assert (node(graph, "weight").facts, node(graph, "bias").facts) == ({}, {"frozen": "yes"})


def distance():
    return torch.arange(6)[:, None] - torch.arange(6)


@pytest.mark.parametrize(
    ("mask", "apply"),
    [
        ("causal", lambda x: attention(x, x, x, is_causal=True)),
        ("causal", lambda x: attention(x, x, x, distance() >= 0)),
        ("causal", lambda x: x.masked_fill(torch.ones_like(x).tril() == 0, -1e9)),
        ("causal", lambda x: x + torch.full((6, 6), -torch.inf).triu_(1)),
        ("causal", lambda x: torch.where(distance() < 0, -1e9, x)),
        ("causal, window 3", lambda x: torch.where((distance() >= 0) & (distance() < 3), x, -1e9)),
        ("window 5", lambda x: x.masked_fill(distance().abs() > 2, -1e9)),
        ("looks ahead", lambda x: x.masked_fill(distance() > 0, -1e9)),
        ("only later positions", lambda x: x.masked_fill(distance() >= 0, -1e9)),
        (None, lambda x: x.masked_fill(distance() <= 0, -1e9)),
        (None, lambda x: x.masked_fill(distance() < -1, -1e9)),
        (None, lambda x: x + distance().clamp(max=0).float()),
        ("causal", lambda x: x.masked_fill((distance() < 0) | (x > 1), -1e9)),
    ],
)
def test_masks(mask, apply):
    assert [found["mask"] for found in facts(apply) if "mask" in found] == [mask] * bool(mask)


def test_a_mask_cut_from_a_buffer():
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("seen", torch.ones(64, 64).tril().view(1, 64, 64))

        def forward(self, x):
            return x.masked_fill(self.seen[:, :6, :6] == 0, -1e9)

    for model in (Masked, Masked()):
        assert node(graph_of(model, X), "masked_fill").facts["mask"] == "causal"


def test_an_optimizer_step_tells_its_settings_and_not_its_age():
    model = nn.Linear(6, 6, bias=False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    def step(x):
        optimizer.step(lambda: (model(x) * 3).sum().backward())

    step(torch.ones(6))
    found = facts(step)
    assert [found[0], found[-1]] == [{"right": "3"}] * 2  # The product, and its gradient.
    assert {fact["optimizer"] for fact in found[1:-1]} == {"AdamW"}
    assert (found[-2]["learning rate"], found[-2]["betas"]) == ("0.01", "0.9,0.999")
    step(torch.ones(6))
    assert facts(step) == found


@pytest.mark.parametrize(
    "calls",
    [
        [lambda x: x * 0.0, lambda x: x * -0.0, lambda x: x * False, lambda x: x * 0],
        [lambda x: x[0, 1], lambda x: x[[0, 1]], lambda x: x[0:1], lambda x: x[0:2]],
        [lambda x: x.sum(-1), lambda x: x[0].sum(-1), lambda x: x.sum(dim=-2)],
        [lambda x: x.long() + 1, lambda x: x.long() + 1.0, lambda x: x.clone().add_(1)],
    ],
)
def test_a_call_is_described_alike_after_one_that_is_nearly_the_same(calls):
    def described(*calls):
        ops = graph_of(lambda x: [call(x) for call in calls], torch.ones(2, 6, 6)).all_nodes()
        return [(n.outputs, n.settings, n.part, n.facts) for n in ops if n.kind == "op"]

    assert described(*calls, *calls) == [op for call in calls for op in described(call)] * 2


def test_equal_calls_have_facts_of_their_own():
    def model(x):
        with torch.no_grad():
            first = x * 2
        return {"first": first, "second": x * 2}

    first, second = facts(model)
    assert first.items() > second.items()
