"""The search for inputs that a model runs on."""

import pytest
from torch_models import net, nn, torch

from modelviz.capture.libraries.fitting import ABSENT, fitted, floats
from modelviz.capture.libraries.widths import OPEN


def fit(model, **layouts):
    return fitted(model, [*layouts], lambda name, before: layouts[name], {})


def test_each_input_changes_on_its_own_and_only_those_that_are_needed_are_added():
    def forward(self, x, extra=None, mask=None):
        _, _, _ = x.shape
        y = self.fc(x if extra is None else x + extra)
        return torch.cat([y, mask], 1)

    inputs = fit(
        net(forward, fc=nn.Linear(6, 2)),
        x=[floats(1, OPEN), floats(1, 5, OPEN)],
        extra=[ABSENT, floats(1)],
        mask=[ABSENT, floats(1, 2), floats(1, 1, 2)],
    )
    assert inputs == {"x": "f32[1,5,6]", "mask": "f32[1,1,2]"}


@pytest.mark.parametrize(
    ("forward", "width"),
    [
        (lambda self, x: self.fc(x.repeat(1, 2)), 12),
        (lambda self, x: self.fc(torch.cat([x, torch.ones(1, 4)], 1)), 20),
        (lambda self, x: torch.cat([x, torch.ones(1, 7)]), 7),
        (lambda self, x: x - torch.ones(7), 7),
        (lambda self, x: nn.functional.conv_transpose1d(x[..., None], torch.ones(5, 1, 1)), 5),
    ],
)
def test_a_layer_or_an_error_tells_a_width(forward, width):
    model = net(forward, fc=nn.Linear(24, 2))
    assert fit(model, x=[floats(1, OPEN)]) == {"x": f"f32[1,{width}]"}


def test_a_trial_runs_alike_blocks_once_and_leaves_no_mark(capsys):
    class Block(nn.Sequential):
        def forward(self, x):
            print(self[0].out_features)
            return super().forward(x)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x

    blocks = nn.ModuleList(Block(nn.Linear(4, n), nn.Linear(n, 4)) for n in (2, 2, 3, 2))
    assert fit(net(forward, blocks=blocks), x=[floats(1, 4), floats(4)]) == {"x": "f32[1,4]"}
    assert capsys.readouterr().out.split() == ["2", "3"]
    assert not any("forward" in vars(block) or block._forward_pre_hooks for block in blocks)
