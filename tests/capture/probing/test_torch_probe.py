"""Each number is held against one computed by hand, with hooks."""

import copy
import itertools
import json
import weakref
from collections import defaultdict

import numpy as np
import pytest
from torch_models import net, nn, node, torch

import modelviz
from modelviz.capture.torch.probing.statistics import stats_of
from modelviz.capture.torch.recording.backward_pass import nodes_behind
from modelviz.targets.tracing import probe_target

X = torch.randn(5, 4, generator=torch.Generator().manual_seed(1))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(5)


def document_of(diagram):
    return json.loads(diagram.to_bytes("json"))


def probed(*args, **kwargs):
    return document_of(modelviz.probe(*args, **kwargs))


def row(document, path):
    [found] = [row for row in document["rows"] if row["path"] == path]
    return found


def numbers(tensor):
    values = tensor.detach().double()
    parts = values.mean(), values.std(correction=0), values.min(), values.max()
    wanted = [*map(float, parts), float((values == 0).double().mean())]
    return pytest.approx(wanted, rel=1e-4, abs=1e-6)


def told(found):
    return [found[key] for key in ("mean", "std", "min", "max", "zeros")]


def norm(module):
    gradients = [p.grad.double().flatten() for p in module.parameters() if p.grad is not None]
    return pytest.approx(float(torch.cat(gradients).norm()), rel=1e-4) if gradients else None


def assert_agrees_with_hooks(document, model, run):
    """`run(model)` returns the loss, or None. It starts from the seed that a probe starts from."""
    seen = {}
    for path, module in [*model.named_modules()][1:]:

        def note(module, args, result, path=path):
            first = result if isinstance(result, torch.Tensor) else result[0]
            seen.setdefault(path, []).append(numbers(first))

        module.register_forward_hook(note)
    torch.manual_seed(0)
    if (loss := run(model)) is not None:
        loss.backward()
    assert seen
    for path, wanted in seen.items():
        rows = [r for r in document["rows"] if r["path"] == path and not r["method"]]
        assert [*map(told, rows)] == wanted, path
        if [*(module := model.get_submodule(path)).parameters()]:
            assert rows[0]["grad_norm"] == norm(module), path
    assert document["cause"] is None


def twice(self, x):
    return self.fc(self.fc(x).tanh())


def written(self, x):
    y = self.fc(x)
    y[1:].mul_(3)
    return self.same(y)


MODELS = {
    "in place": lambda: nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Dropout(0.5)),
    "batch norm": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 3, 2), nn.BatchNorm1d(3), nn.MaxPool1d(2)
    ),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 8),
    "recurrent": lambda: net(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(4, 3, 2)),
    "shared": lambda: net(twice, fc=None),
    "a write through a view": lambda: net(written, fc=None, same=nn.Identity()),
    "values": lambda: net(lambda self, x: self.fc(x[x[:, 0] > 0]), fc=None),
    "autocast": lambda: net(torch.autocast("cpu")(twice), fc=None),
    "weight norm": lambda: nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))),
    "checkpoint": lambda: net(
        lambda self, x: torch.utils.checkpoint.checkpoint(self.fc, x, use_reentrant=False).sin(),
        fc=None,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_values(name):
    model = MODELS[name]()
    document = probed(model, X)
    assert_agrees_with_hooks(document, model, lambda model: [model(X), None][1])
    assert document["made_up"] == []
    assert document["rows"][0]["seconds"] >= document["rows"][1]["seconds"] > 0


@pytest.mark.parametrize("name", [name for name in MODELS if name != "checkpoint"])
def test_the_gradient_of_a_scalar_adds_nothing_to_the_graph(name):
    model = net(lambda self, x: self.inner(x).float().sin().mean(), inner=MODELS[name]())
    diagram = modelviz.probe(model, X)
    assert not modelviz.diff(modelviz.trace(model, X), diagram).changes
    assert_agrees_with_hooks(document_of(diagram), model, lambda model: model(X))


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_gradient_through_a_checkpoint(reentrant):
    def forward(self, x):
        return torch.utils.checkpoint.checkpoint(self.b, self.a(x), use_reentrant=reentrant).std()

    model = net(forward, a=None, b=None)
    document = probed(model, X)
    model(X).backward()
    assert [row(document, name)["grad_norm"] for name in "ab"] == [norm(model.a), norm(model.b)]


def by_backward(model, x):
    model(x).square().sum().backward()


def by_grad(model, x):
    return torch.autograd.grad(model(x).square().sum(), list(model.parameters()))


def by_transform(model, x):
    def total(weights):
        return torch.func.functional_call(model, weights, x).square().sum()

    return torch.func.grad(total)(dict(model.named_parameters()))


def by_hand(model, x):
    by_backward(model, x)
    with torch.no_grad():
        for weight in model.parameters():
            weight -= weight.grad
            weight.grad = None


@pytest.mark.parametrize("step", [by_backward, by_grad, by_transform, by_hand])
def test_a_gradient_that_the_target_takes(step):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
    rows = [r for r in probed(step, model, X)["rows"] if r["type"] == "Linear"]
    assert all(weight.grad is None for weight in model.parameters())
    by_backward(model, X)
    assert [r["grad_norm"] for r in rows] == [norm(model[0]), norm(model[2])]


def test_weights_that_are_plain_tensors():
    def layer(w, x):
        return (x @ w).tanh()

    def total(params, x):
        return layer(params["w"], x).sum()

    params = {"w": torch.randn(4, 4)}
    found = row(probed(total, params, X), "layer")
    assert not params["w"].requires_grad
    assert told(found) == numbers(layer(params["w"], X))
    wanted = torch.func.grad(total)(params, X)["w"].norm()
    assert found["grad_norm"] == pytest.approx(float(wanted), rel=1e-4)


def test_weights_without_a_gradient_are_named_unless_frozen():
    def forward(self, x):
        return {"logits": x, "loss": self.free(self.cut(self.frozen(x)).detach()).sum()}

    model = net(forward, frozen=nn.Linear(4, 4).requires_grad_(False), cut=None, free=None)
    text = modelviz.probe(model, X).summary().to_text()
    assert "No gradient reaches 2 of 4 weights: cut.weight, cut.bias." in text


def test_under_vmap_it_tells_of_the_whole_batch():
    model = net(lambda self, x: torch.vmap(self.fc)(x), fc=None)
    assert told(row(probed(model, X), "fc")) == numbers(model.fc(X))


def test_a_jagged_batch():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU())
    diagram = modelviz.probe(model, torch.nested.nested_tensor([X[:2], X[2:]], layout=torch.jagged))
    assert told(row(document_of(diagram), "1")) == numbers(model(X))
    assert node(diagram.graph, "linear").flops == 2 * 5 * 4 * 6


def test_a_generator_that_is_seeded_anew_is_put_back():
    generator = torch.Generator().manual_seed(1)
    modelviz.probe(lambda x: x + torch.randn(4, generator=generator.manual_seed(2)), X)
    assert generator.initial_seed() == 1


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(mode):
    model = net(lambda self, x: self.fc(x).sum(), fc=None)
    with mode():
        found = row(probed(model, X), "fc")
    assert (told(found), found["grad_norm"]) == (numbers(model.fc(X)), None)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_a_train_step_leaves_no_mark(fails, options):
    model = nn.Sequential(nn.Linear(4, 600), nn.BatchNorm1d(600), nn.Dropout(), nn.Linear(600, 600))
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    generator, x = torch.Generator().manual_seed(3), torch.randn(70_000, 4)

    def step(x, fails):
        x.mul_(2)
        optimizer.zero_grad(set_to_none=False)
        model(x[:8] + torch.rand(4, generator=generator)).std().backward()
        optimizer.step()
        model[0].weight.data.numpy()[0] += 1
        assert not fails

    def state():
        gradients = [weight.grad for weight in model.parameters()]
        states = model.state_dict(), optimizer.state_dict()["state"]
        return copy.deepcopy((x, gradients, states, generator.get_state(), torch.get_rng_state()))

    step(x, False)
    before, pending = state(), model[3](torch.ones(600, requires_grad=True)).sum()
    if fails:
        with pytest.raises(AssertionError):
            modelviz.probe(step, x, True)
    else:
        assert probed(step, x, False)["cause"] is None
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    pending.backward()  # Autograd refuses if it knows of a write to a weight.


class Small(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.fc = nn.Linear(4, width)

    def forward(self, x):
        return self.fc(x)


def test_a_class_is_built_from_seed_zero():
    before, document = torch.get_rng_state(), probed(Small, X)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(0)
    assert told(row(document, "fc")) == numbers(Small()(X))
    assert document["made_up"] == ["(weights)"]


def test_weights_that_a_factory_loads_are_not_made_up(tmp_path):
    model = Small()
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    np.save(tmp_path / "x.npy", X.numpy())
    (tmp_path / "loaded.py").write_text(
        "import torch\n"
        "def make():\n"
        "    model = torch.nn.ModuleDict({'fc': torch.nn.Linear(4, 4)})\n"
        f"    model.load_state_dict(torch.load({str(tmp_path / 'weights.pt')!r}))\n"
        "    return torch.nn.Sequential(model.fc)\n"
    )
    document = document_of(probe_target(f"{tmp_path}/loaded.py:make", [f"@{tmp_path}/x.npy"], []))
    assert (told(row(document, "0")), document["made_up"]) == (numbers(model(X)), [])


def test_a_model_on_the_meta_device_gets_weights_and_keeps_none():
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(4, 64), nn.BatchNorm1d(64), nn.LayerNorm(64)).eval()
    document = probed(model, X)
    assert row(document, "1")["std"] == pytest.approx(row(document, "0")["std"], rel=1e-3)
    assert row(document, "2")["std"] == pytest.approx(1, rel=1e-3)
    assert document["made_up"] == ["(weights)"] and model[0].weight.is_meta


def test_a_lazy_module_stays_lazy():
    model = nn.Sequential(nn.LazyLinear(3))
    document = probed(model, X)
    assert row(document, "0")["std"] > 0 and document["made_up"] == ["(weights)"]
    assert model[0].has_uninitialized_params()


def test_made_up_tokens_differ_and_stay_in_their_table():
    model = nn.Embedding(50, 1, _weight=torch.arange(50.0)[:, None])
    first, again = (probed(model, modelviz.spec("i64[B=2,T=9]")) for _ in range(2))
    assert first["made_up"] == ["input"]
    assert first["rows"][0]["std"] == again["rows"][0]["std"] > 1


def test_a_model_that_is_too_large_is_refused_before_it_is_built():
    class Huge(Small):
        def __init__(self):
            super().__init__(1 << 36)

    with pytest.raises(modelviz.ModelvizError, match="MODELVIZ_MEMORY_LIMIT"):
        modelviz.probe(Huge, X)


def test_no_activation_is_kept():
    def forward(self, x):
        storage = weakref.ref((x := self.a(x)).untyped_storage())
        x = self.b(x)
        return x * (storage() is None)

    assert probed(net(forward, a=None, b=None), X)["rows"][0]["std"] > 0


def test_autograd_keeps_no_history_that_no_gradient_needs():
    def forward(self, x):
        x = self.c(self.b(self.a(x)).relu_())
        x.register_hook(print)
        return x.zero_() + len([*nodes_behind(x)])

    # The node of `zero_`, one for all that came before, and its anchor.
    assert probed(net(forward, a=None, b=None, c=None), X)["rows"][0]["mean"] == 3


def test_a_gradient_that_no_name_foretells_goes_through_forgotten_calls():
    def forward(self, x):
        y = self.b(self.a(x.requires_grad_()))
        return torch.autograd.grad(y, x, torch.ones_like(y))[0]

    model = net(forward, a=None, b=None)
    assert told(probed(model, X.clone())["rows"][0]) == numbers(model(X.clone()))


def test_a_closed_over_operand_of_vmap_may_come_from_a_module():
    model = net(lambda self, x: torch.vmap(lambda row: row + self.fc(x))(x), fc=None)
    assert told(row(probed(model, X), "fc")) == numbers(model.fc(X))


def test_a_checkpoint_from_the_hub(tmp_path):
    transformers = pytest.importorskip("transformers")
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokens = torch.tensor([[464, 3290, 3332, 319, 262, 2603, 13]])
    np.savez(tmp_path / "batch.npz", input_ids=tokens.numpy(), labels=tokens.numpy())
    document = document_of(probe_target(f"hf:{name}", [f"@{tmp_path}/batch.npz"], []))
    assert document["made_up"] == []
    assert_agrees_with_hooks(document, model, lambda model: model(tokens, labels=tokens).loss)


def test_a_pickled_checkpoint_is_not_read(tmp_path):
    transformers = pytest.importorskip("transformers")
    transformers.GPT2Config(n_layer=1, n_embd=12).save_pretrained(tmp_path)
    torch.save({}, tmp_path / "pytorch_model.bin")
    with pytest.raises(modelviz.ModelvizError, match="Pickles can run code"):
        probe_target(f"hf:{tmp_path}", [], [])


DRAWN = torch.randn(600, 500, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "tensor",
    [
        DRAWN * 0.1 + 1e4,
        DRAWN * 1e30,
        DRAWN * 1e-30,
        DRAWN.relu().T[1:, :-1],
        DRAWN[:1].expand(3, 500),
        (DRAWN * 50 + 300).bfloat16(),
        DRAWN.half(),
        DRAWN > 1,
        (DRAWN * 1e12).long(),
        DRAWN.relu().to_sparse(),
    ],
)
def test_statistics_hold_for_any_tensor(tensor):
    exact, stats = tensor.to_dense().double(), stats_of(tensor, histogram=True)
    wanted = exact.mean(), exact.std(correction=0), exact.min(), exact.max(), (exact == 0).sum()
    assert stats[1:6] == pytest.approx([*map(float, wanted)], rel=1e-3, abs=0)
    assert stats.size == exact.numel() and sum(stats.histogram) > 0


def test_statistics_are_of_the_finite_values():
    stats = stats_of(torch.tensor([1, 3, 0, np.nan, np.inf, -np.inf, -np.inf]))
    assert (stats.min, stats.max, stats.zeros) == (0, 3, 1)
    assert (stats.nans, stats.highs, stats.lows) == (1, 1, 2)


@pytest.mark.parametrize(("seconds", "runs"), [(1e-4, [2, 1, 2]), (1, [2, 1, 1])])
def test_a_kernel_is_warmed_up_once_and_again_for_new_shapes_if_it_is_quick(
    monkeypatch, seconds, runs
):
    from modelviz.capture.torch.probing import live

    monkeypatch.setattr(live, "_warm", defaultdict(set))
    backend, clock, counts = live.Live(), itertools.count(), []
    monkeypatch.setattr(backend, "_accelerator", None)
    monkeypatch.setattr(backend, "_now", lambda: next(clock) * seconds)
    for size in (3, 3, 4):
        before = next(clock)
        backend.kernel(torch.ops.aten.sin.default, (torch.ones(size),), {})
        counts.append((next(clock) - before) // 2)
    assert counts == runs
    assert backend.seconds == pytest.approx(3 * seconds)
