import pytest

import modelviz
from modelviz.view.records import Form


@pytest.fixture(scope="module")
def step():
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.gate, self.down = (nn.Linear(4, 4) for _ in range(3))

        def forward(self, x):
            return self.down(self.gate(self.up(x).tanh()).relu())

    model = nn.Sequential(Block(), Block())
    optimizer = torch.optim.Adam(model.parameters())

    def step(x):
        model(x).square().mean().backward()
        optimizer.step()

    edits = {"edit": [{"match": "Block", "show": "panel"}]}
    return modelviz.trace(step, torch.ones(2, 4)).view(edits=edits)._view


def test_what_a_block_keeps_for_the_gradient_leaves_its_box_and_not_its_panel(step):
    overview, panel, *_ = step.panels
    assert [box.title for box in panel.content.boxes() if box.form == Form.PORT] == ["", ""]
    assert not any(link.is_saved for link in panel.links)
    blocks = {box.id for box in overview.content.boxes() if box.calls}
    assert blocks & {link.source for link in overview.links if link.is_saved}


def test_an_update_in_place_is_not_called_idle(step):
    assert not any("leads to no output" in box.lines for box in step.boxes())


def test_the_kept_mask_of_a_dropout_does_not_fork_from_its_result():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Embedding(50, 8), torch.nn.Dropout(), torch.nn.Tanh())

    def step(ids):
        model(ids).sum().backward()

    [panel] = modelviz.trace(step, modelviz.spec("i64[2,6]"))._view.panels
    [dropout] = (box.id for box in panel.content.boxes() if "Dropout" in box.title)
    kept, handed = (link.values for link in panel.links if link.source == dropout)
    assert kept.isdisjoint(handed)
