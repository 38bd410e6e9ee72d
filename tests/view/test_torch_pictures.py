"""PyTorch models as people write them, and what their pictures must say."""

import pytest
from drawn import boxes, exact_folds, folds, labels, words
from graphs import flows

import modelviz

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
X = modelviz.spec("f32[2,4,8]")


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.mix, self.function = nn.Linear(8, 8), function

    def forward(self, x):
        return self.function(self.mix(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda flag: lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=flag),
        lambda flag: lambda x: F.interpolate(x, size=8, mode="linear" if flag else "nearest"),
        lambda flag: lambda x: F.pad(x[..., :7], (1, 0) if flag else (0, 1)),
        lambda flag: lambda x: x.roll(1 if flag else -1, 1),
        lambda flag: nn.GELU("tanh" if flag else "none"),
    ],
)
def test_blocks_with_other_settings_neither_fold_nor_compare_equal(make):
    def net(*flags):
        return modelviz.trace(nn.Sequential(*(Step(make(flag)) for flag in flags)), X)

    mixed = net(True, True, True, False, False, False)
    assert exact_folds(mixed) == [3, 3]
    assert labels(mixed) not in (labels(net(*[True] * 6)), labels(net(*[False] * 6)))
    assert modelviz.diff(net(True), net(False))


@pytest.mark.parametrize(("owner", "borrower"), [(3, 4), (1, 4), (0, 5), (0, 1), (6, 2), (2, 6)])
def test_a_weight_that_is_tied_within_a_stack_is_told(owner, borrower):
    layers = nn.Sequential(*(Step(F.relu) for _ in range(6)), Step(torch.sin))
    layers[borrower].mix.weight = layers[owner].mix.weight
    diagram = modelviz.trace(layers, X)
    for view in (diagram, diagram.view(depth=1), diagram.view(depth=9)):
        assert "tied" in words(view) or "shared" in words(view)


def test_a_block_that_reads_another_output_of_a_layer_is_no_copy():
    class Cell(nn.Module):
        def __init__(self, which):
            super().__init__()
            self.cell, self.out, self.which = nn.LSTMCell(8, 8), nn.Linear(8, 8), which

        def forward(self, x):
            return self.out(self.cell(x)[self.which])

    layers = nn.Sequential(*map(Cell, (0, 0, 0, 1, 0, 0, 0)))
    assert exact_folds(modelviz.trace(layers, modelviz.spec("f32[2,8]"))) == [3, 3]


class Tapped(nn.Module):
    def __init__(self, taps):
        super().__init__()
        self.body = nn.ModuleDict({"blocks": nn.ModuleList(Step(F.relu) for _ in range(12))})
        self.taps = taps

    def forward(self, x):
        features = [x := block(x) for block in self.body.blocks]
        return torch.cat([features[i] for i in self.taps])


def test_taps_that_leave_only_some_blocks_split_the_run():
    assert folds(modelviz.trace(Tapped([1, 4, 11]), X)) == [2, 3, 7]


def test_the_path_of_a_container_means_its_entries():
    diagram = modelviz.trace(Tapped([11]), X)
    assert "mix" not in boxes(diagram.view(collapse="body.blocks"))
    focused = diagram.view(focus="body")
    assert (folds(focused), focused.picture.params) == ([12], 12 * 72)
    assert "body.blocks.0" in focused.explore().html


def test_a_train_step_reads_forward_loss_backward_update():
    net = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
    optimizer = torch.optim.Adam(net.parameters())

    def step(x, y):
        loss = F.mse_loss(net(x), y)
        loss.backward()
        optimizer.step()
        return loss

    items = modelviz.trace(step, X, X).picture.items()
    phases = [item.title.split()[0] for item in items[2:-1]]
    assert phases == ["forward", "loss", "backward", "update"]


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean, self.scale = nn.Linear(8, 2), nn.Linear(8, 2)

    def forward(self, x):
        normal = torch.distributions.Normal(self.mean(x), self.scale(x).exp())
        return {"entropy": normal.entropy(), "mode": normal.mean}


def test_a_distribution_keeps_its_arguments_apart_and_its_checks_unseen():
    diagram = modelviz.trace(Policy(), X)
    assert flows(diagram.graph, "scale", "entropy")
    assert not flows(diagram.graph, "mean", "entropy")
    assert not {"eq", "gt", "item", "is_all_true"} & set(boxes(diagram.view(depth=9)))


def test_a_fused_recurrent_layer_says_what_it_holds():
    lstm = nn.LSTM(8, 16, 3, bidirectional=True)
    assert "3 layers, bidirectional" in words(modelviz.trace(lstm, X))
