"""What a figure and a summary say of frozen weights."""

import haiku as hk
import jax
from drawn import label, labels, words

import modelviz
from modelviz.passes.records import Role

X = modelviz.spec("f32[2,64]")


def stack(frozen):
    from torch_models import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.mlp = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))
            self.norm = nn.LayerNorm(64)

        def forward(self, x):
            return x + self.mlp(self.norm(x))

    model = nn.Sequential(*(Block() for _ in range(8)))
    for name, weight in model.named_parameters():
        weight.requires_grad = not frozen(name)
    return modelviz.trace(model, X)


def test_where_all_learns_nothing_is_said():
    diagram = stack(lambda name: False)
    assert not {"frozen", "trainable"} & {*f"{words(diagram)} {diagram.summary()}".lower().split()}


def test_where_nothing_learns_only_the_heading_says_so():
    diagram = stack(lambda name: True)
    assert [text for text in labels(diagram) if "frozen" in text] == labels(diagram)[:1]
    assert "all frozen" in labels(diagram)[0]
    assert Role.LINEAR in {box.role for box in diagram._view.boxes()}


def test_a_frozen_frame_speaks_for_all_in_it():
    texts = labels(stack(lambda name: name < "3").view(depth=3))
    assert "166k trainable (62%)" in texts[0]
    assert ["×3" in text for text in texts if "frozen" in text] == [True]


def test_blocks_that_differ_only_in_being_frozen_share_a_panel():
    overview, *panels = stack(lambda name: name < "3")._view.panels
    [panel] = (panel for panel in panels if panel.content.uses[0].type == "Block")
    assert len(panel.content.uses) == 8
    assert "frozen" not in str([box.lines for box in panel.content.boxes()])
    stacks = [box for box in overview.content.boxes() if box.calls]
    assert [(box.copies, "frozen" in box.lines[0]) for box in stacks] == [(3, True), (5, False)]


def test_blocks_with_different_parts_frozen_keep_their_own_panels():
    edits = {"edit": [{"match": "mlp", "show": "panel"}]}
    view = stack(lambda name: ("mlp.0" if name < "4" else "mlp.2") in name).view(edits=edits)._view
    frozen = [
        [box.uses[0].title for box in panel.content.boxes() if "frozen" in str(box.lines)]
        for panel in view.panels[1:]
    ]
    assert frozen == [["mlp.0"], ["mlp.2"]]


def test_a_row_says_which_of_its_blocks_are_frozen():
    assert "every second layer frozen" in words(stack(lambda name: int(name[0]) % 2))


def test_norms_that_alone_learn_stand_out():
    diagram = stack(lambda name: "norm" not in name)
    assert "trainable" in label(diagram, "norm")
    assert "128 trainable" in words(diagram)
    assert Role.LINEAR not in {box.role for box in diagram._view.boxes()}


def test_a_summary_has_a_column_and_a_total():
    summary = stack(lambda name: name < "3").summary(depth=1)
    assert [row["trainable"] for row in summary.rows if row["repeat"] > 1] == [0, 166_080]
    assert "Trainable: 166,080 parameters (62%). Frozen: 99,648." in summary.to_text()


def test_one_panel_for_a_teacher_and_a_student_calls_neither_frozen():
    class Tower(hk.Module):
        def __call__(self, x):
            for _ in range(4):
                x = x + hk.nets.MLP([256, 64])(hk.LayerNorm(-1, True, True)(x))
            return x

    def net(x):
        return Tower(name="student")(x) - jax.lax.stop_gradient(Tower(name="teacher")(x))

    edits = {"edit": [{"match": ["student", "teacher"], "show": "panel"}]}
    diagram = modelviz.trace(net, X).view(edits=edits)
    assert [text.split()[0] for text in labels(diagram) if "frozen" in text] == ["teacher"]
    assert modelviz.diff(diagram, diagram).changes == ()


def test_lora_shows_what_learns():
    from torch_models import net, nn

    def adapted(self, x):
        return self.base(x) + self.up(self.down(x))

    base, head = (nn.Linear(64, 64).requires_grad_(False) for _ in range(2))
    down, up = nn.Linear(64, 4, bias=False), nn.Linear(4, 64, bias=False)
    first = net(adapted, base=base, down=down, up=up)
    diagram = modelviz.trace(nn.Sequential(first, nn.ReLU(), head), X)
    assert "512 trainable (5.8%)" in labels(diagram)[0]
    coloured = [box for box in diagram._view.boxes() if box.role not in (Role.DATA, Role.OP)]
    assert coloured and all("trainable" in " ".join(box.details()) for box in coloured)
    assert sum("frozen" in text for text in labels(diagram)) == 2


def test_the_explorer_tells_what_learns():
    page = stack(lambda name: name < "3").explore().html
    assert '["parameters","166,080 trainable (62%)"]' in page.replace('", "', '","')


def test_a_fixed_table_of_positions_does_not_make_a_model_frozen():
    from torch_models import nn, torch

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.positions = nn.Embedding(50, 64), nn.Embedding(16, 64)
            self.norm, self.head = nn.LayerNorm(64), nn.Linear(64, 50, bias=False)

        def forward(self, ids):
            x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1]))
            return self.head(self.norm(x))

    def drawn(*frozen):
        model = Net()
        for name in frozen:
            model.get_submodule(name).requires_grad_(False)
        return modelviz.trace(model, modelviz.spec("i64[2,8]"))

    quiet = drawn("positions")
    assert [text.replace(" · fixed", "") for text in labels(quiet)] == labels(drawn())
    assert quiet.summary().total["trainable"] == 2 * 50 * 64 + 2 * 64
    for frozen in (["tokens"], ["norm"], ["head"], ["positions", "head"]):
        assert "trainable" in labels(drawn(*frozen))[0]
