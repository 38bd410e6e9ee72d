"""The search for inputs that a model runs on."""

from types import SimpleNamespace

import pytest
from torch_models import net, nn, node, torch

from modelviz.capture.libraries import diffusion_inputs
from modelviz.capture.libraries.documented import following
from modelviz.capture.libraries.fitting import fitted, floats, integers, refuse_missing, unpadded
from modelviz.capture.libraries.search import ABSENT
from modelviz.capture.libraries.widths import OPEN, sizes_in
from modelviz.capture.request import Request, Sizes
from modelviz.capture.torch.execution.backends import Meta
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch.run import run
from modelviz.errors import ModelvizError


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
        (lambda self, x: x.repeat(1, 3) - torch.ones(21), 7),
        (lambda self, x: self.fc(torch.cat([x, torch.ones(1, 2)], 1).repeat(1, 4)), 4),
        (lambda self, x: nn.functional.conv1d(x[..., None], torch.ones(2, 3, 1), groups=2), 6),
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


def test_a_docstring_gives_shapes_from_the_config_and_from_earlier_inputs():
    def forward(self, states, actions=None, rewards=None):
        """
        states (`torch.Tensor` of shape `(batch_size, episode_length, state_dim)`):
            What was seen.
        actions (`torch.LongTensor`, *optional*):
            Has the shape `(batch_size, episode_length, 2 * len(config.arms) + 1)`.
        rewards (`torch.Tensor` of shape `(batch_size, episode_length)`, *optional*):
        """
        return torch.cat([self.fc(states), actions], -1)

    model = net(forward, fc=nn.Linear(17, 2))
    model.config = SimpleNamespace(arms=["left", "right"])
    inputs = fit(model, states=[floats(1, 9, 17)], actions=[], rewards=[])
    assert inputs == {"states": "f32[1,9,17]", "actions": "i64[1,9,5]"}
    usual = fit(model, states=[], actions=[])
    assert usual == {"states": "f32[1,64,17]", "actions": "i64[1,64,5]"}
    assert following(model, usual, {"states": floats(1, 20, 17)})["actions"] == "i64[1,20,5]"
    assert following(model, inputs, {"states": floats(1, 20, 17)}) == inputs


def wanting(condition, message):
    def forward(self, x, y):
        if not condition(x, y):
            raise ValueError(message(x, y))
        return x

    return net(forward)


@pytest.mark.parametrize(
    ("condition", "message", "shapes"),
    [
        (
            lambda x, y: x.shape[-2:] == y.shape[-2:] == (48, 48),
            lambda x, y: f"A side of {x.shape[-1]} is not 48.",
            [(1, 3, 48, 48)] * 2,
        ),
        (
            lambda x, y: x.shape[-1] == x.shape[-2] == 80 and y.shape[-1] == 32,
            lambda x, y: f"{x[0, 0].numel() // 16} patches are not 400.",
            [(1, 3, 80, 80), (1, 3, 32, 32)],
        ),
        (
            lambda x, y: x.shape[2] + y.shape[2] == 32 and x.shape == y.shape,
            lambda x, y: f"Stacked, they have {x.shape[2] + y.shape[2]} rows and not 32.",
            [(1, 3, 16, 16)] * 2,
        ),
        (lambda x, y: x.dim() == y.dim() == 5, lambda x, y: "No.", [(1, 1, 3, 32, 32)] * 2),
        (lambda x, y: False, lambda x, y: "32 is not 48.", [(1, 3, 32, 32)] * 2),
    ],
)
def test_an_input_is_varied_as_the_error_suggests_or_else_stays(condition, message, shapes):
    inputs = fit(wanting(condition, message), x=[floats(1, 3, 32, 32)], y=[floats(1, 3, 32, 32)])
    assert [value.shape for value in inputs.values()] == shapes


def test_a_lone_integer_may_be_an_index_and_a_mask_follows_a_new_length():
    def forward(self, x, mask, row):
        if x.shape[1] % 16:
            raise ValueError(f"{x.shape[1]} is no multiple of 16.")
        masked = [x * mask]
        return masked[int(row)]

    inputs = fit(net(forward), x=[floats(1, 7)], mask=[unpadded(7)], row=[integers(1)])
    assert (inputs["x"], inputs["mask"].rows, inputs["row"].rows) == ("f32[1,16]", [[1] * 16], [0])


def test_a_rarer_layout_is_the_last_resort_and_adds_nothing_needless():
    def forward(self, x, positions=None):
        if positions is None:
            _, _, _ = x.shape
        _, _, _ = x.shape
        return x

    def fit_from(*usual):
        layouts = {"x": usual, "positions": [ABSENT, integers(1)]}
        rarer = {"x": [floats(1, 2, 3)], "positions": []}
        return fitted(net(forward), [*layouts], lambda n, _: layouts[n], {}, lambda n, _: rarer[n])

    assert fit_from(floats(4), floats(1, 5, 5))["x"] == "f32[1,5,5]"
    assert fit_from(floats(4)) == {"x": "f32[1,2,3]"}


def test_of_two_open_widths_the_one_that_was_joined_is_told():
    def forward(self, x, y):
        return self.first(torch.cat([torch.ones(1, 64), y], 1)) + self.second(x)

    model = net(forward, first=nn.Linear(192, 2), second=nn.Linear(10, 2))
    inputs = fit(model, x=[floats(1, OPEN)], y=[floats(1, OPEN)])
    assert inputs == {"x": "f32[1,10]", "y": "f32[1,128]"}


def test_a_model_that_asks_for_autocast_on_the_device_of_its_input_is_fitted():
    def forward(self, x):
        with torch.autocast(x.device.type, enabled=False):
            return self.fc(x)

    assert fit(net(forward, fc=nn.Linear(6, 2)), x=[floats(1, OPEN)]) == {"x": "f32[1,6]"}


def test_an_error_that_prints_data_gives_only_a_few_sizes():
    assert sizes_in(ValueError(f"wants 3, got {[*range(4, 5000)]}")) == [*range(3, 27)]


def test_an_input_of_a_librarys_own_class_is_asked_for_in_python():
    session = type("Session", (), {"__module__": "transformers.video"})

    def forward(self, state: session):
        return state

    with pytest.raises(ModelvizError, match="takes a Session as state"):
        refuse_missing("Tracker", net(forward), {})


def denoiser(forward, config, **layers):
    model = net(forward, **layers)
    model.config = config
    return diffusion_inputs.inputs_for(model, {})


def test_a_list_has_a_tensor_for_each_layer():
    def forward(self, hidden_states, text_layers: list):
        return sum(layer(text_layers[i])[:, :, 0] for i, layer in enumerate(self.layers))

    inputs = denoiser(forward, {}, layers=nn.ModuleList(nn.Linear(6, 2) for _ in range(3)))
    assert inputs["text_layers"] == ["f32[1,77,6]"] * 3


def test_a_pair_of_tensors_is_a_rotation_and_a_list_of_integers_is_in_the_config():
    def forward(self, x, turn: tuple[torch.Tensor, torch.Tensor], chunks: list[int]):
        cos, sin = turn
        return (self.fc(x) * cos + sin).split(chunks, -1)

    config = {"num_attention_heads": 2, "attention_head_dim": 4, "chunks": (3, 5)}
    inputs = denoiser(forward, config | {"axes_dims_rope": [4]}, fc=nn.Linear(3, 8))
    assert inputs == {"x": "f32[1,1024,3]", "turn": ["f32[1,1024,8]"] * 2, "chunks": [3, 5]}


def test_patches_that_are_cut_already_come_with_their_grid():
    def forward(self, x, shape_list: list[list[tuple[int, int, int]]], texts_and_masks):
        _, _, _, _, _, _ = x.shape
        ((grid,),), ((text, mask),) = shape_list, texts_and_masks
        return self.conv(x[0]).view(grid), self.fc(text)[..., 0] * mask

    config = {"in_channels": 4, "patch_size": [1, 2, 2]}
    assert denoiser(forward, config, conv=nn.Conv3d(4, 1, (1, 2, 2)), fc=nn.Linear(5, 1)) == {
        "x": "f32[1,64,4,1,2,2]",
        "shape_list": [[(1, 8, 8)]],
        "texts_and_masks": [["f32[1,77,5]", "f32[1,77]"]],
    }


def test_a_table_of_sizes_keeps_its_values_through_a_list_of_columns():
    def forward(self, x, grid):
        return x.view(grid[:, [1, 0]][0].tolist())

    graph, error = run(Request(net(forward), (floats(6), Sizes.of(2, 3)), {}, ""), OpLog(Meta()))
    assert error is None and node(graph, "view").outputs == ("f32[3,2]",)


def test_an_index_may_be_formatted_into_a_key_and_an_unknown_count_into_a_message():
    def forward(self, x):
        assert f"{(x > 0).sum()} are positive"
        return self.experts[f"expert_{torch.arange(2)[1]}"](x)

    experts = nn.ModuleDict({f"expert_{i}": nn.Linear(4, 2 + i) for i in range(2)})
    graph, error = run(Request(net(forward, experts=experts), (floats(4),), {}, ""), OpLog(Meta()))
    assert error is None and node(graph, "linear").outputs == ("f32[3]",)
