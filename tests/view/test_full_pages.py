"""What a figure gives up where its page is full, and what it keeps."""

from functools import cache

from drawn import labels
from families import IDS, Layer, Tower, Translator, conv, draw, nn, torch
from geometry import misdrawn, rect_of
from truth import untruths

import modelviz
from modelviz.layout.scene import Text
from modelviz.layout.text import LARGE, width_of
from modelviz.view.records import Form


def headings(diagram):
    assert diagram._figure.scene.fits_page and not [*untruths(diagram), *misdrawn(diagram)]
    return [(panel.content.title, *panel.content.lines) for panel in diagram._view.panels[1:]]


def overview(diagram):
    return {box.title: box for box in diagram._view.panels[0].content.boxes()}


class Placed(Tower):
    """Its positions stand beside the line, which makes an open tower tall when it lies sideways."""

    def __init__(self, has_memory=False):
        super().__init__(32, 4, has_memory)
        self.positions = nn.Embedding(12, 32)

    def forward(self, ids, *memory):
        x = self.embed(ids) + self.positions(torch.arange(ids.shape[1]))
        for layer in self.layers:
            x = layer(x, *memory)
        return self.norm(x)


@cache
def translator():
    model = Translator()
    model.encoder, model.decoder = Placed(), Placed(has_memory=True)
    return draw(model, *IDS, page="500x260pt", direction="LR")


def test_towers_close_to_make_room_for_the_blocks_of_both():
    assert [line for title, *line in headings(translator()) if title == "Layer"] == [
        ["in encoder"],
        ["in decoder"],
    ]
    assert all(overview(translator())[name].calls for name in ("encoder", "decoder"))


def test_a_colour_does_not_change_what_a_full_page_shows():
    edits = {"edit": [{"match": "attn", "color": "gold"}]}
    assert labels(translator().view(edits=edits)) == labels(translator())


class Steered(Layer):
    def forward(self, x, time):
        return super().forward(x * time)


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        self.names = "image", "text", "depth", "pose", "style", "clock"
        for width, name in enumerate(self.names, 2):
            self.add_module(f"{name}_embedder", nn.Linear(width, 64))
        self.blocks, self.norm = nn.ModuleList(Steered(64, 4) for _ in range(4)), nn.LayerNorm(64)
        self.head = nn.Linear(64, 64)

    def forward(self, image, text, depth, pose, style, clock):
        given = zip(self.names, (image, text, depth, pose, style, clock), strict=True)
        *parts, time = (self.get_submodule(f"{name}_embedder")(x) for name, x in given)
        x = torch.cat(parts, 1)
        for block in self.blocks:
            x = block(x, time)
        return self.head(self.norm(x) * time)


def test_light_layers_become_one_box_to_make_room_for_the_block():
    specs = (f"f32[1,{1 if width == 7 else 16},{width}]" for width in range(2, 8))
    diagram = draw(Conditioned(), *specs, page="560x220pt", direction="LR")
    assert "attn" in [box.title for box in diagram._view.boxes()]
    assert diagram._figure.scene.fits_page and not [*untruths(diagram), *misdrawn(diagram)]
    boxes = overview(diagram)
    assert "depth" in boxes and "depth" not in overview(diagram.view(page="500x220pt"))
    assert boxes["input layers"].lines[-1].startswith("image_embedder, text_embedder")
    assert [title for title, box in boxes.items() if box.form == Form.STUB] == ["clock_embedder"]


def test_a_box_for_several_inputs_is_an_input_of_the_picture():
    specs = (f"f32[1,{1 if width == 7 else 16},{width}]" for width in range(2, 8))
    picture = draw(Conditioned(), *specs, page="500x220pt", direction="LR").picture
    assert [len(node.covers) for node in picture.nodes if node.kind == "input"] == [1, 5]


def test_each_operand_of_a_product_has_its_own_way_into_a_panel():
    specs = (f"f32[1,{1 if width == 7 else 16},{width}]" for width in range(2, 8))
    edits = {"edit": [{"match": "Steered", "show": "panel"}]}
    diagram = draw(Conditioned(), *specs, edits=edits)
    panel = diagram._view.panels[1]
    [product] = (box.id for box in panel.content.boxes() if box.form == Form.PRODUCT)
    assert headings(diagram) and [link.target for link in panel.links].count(product) == 2


def test_a_heading_a_little_wider_than_the_page_wraps():
    title = "A title that is just too long for its page"
    page = f"{width_of(title, LARGE, True) + 5:.0f}x648pt"
    scene = draw(conv(3, 8), "f32[1,3,8,8]", page=page, title=title)._figure.scene
    assert scene.fits_page and [mark.size for mark in scene.heading].count(LARGE) == 2


def test_a_closed_block_of_convolutions_gives_its_channels():
    first = nn.Sequential(conv(3, 8), conv(8, 24))
    model = nn.Sequential(first, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(384, 2))
    assert "24 channels" in "".join(labels(draw(model, "f32[1,3,8,8]", collapse="0")))


def test_a_remark_is_a_footnote_that_fits_the_page():
    diagram = draw(Translator(), *IDS, page="column")
    diagram.graph.remark = remark = "It shows one path, " * 6 + "of many."
    scene = modelviz.Diagram(diagram.graph).view(page="column")._figure.scene
    foot = [mark for mark in scene.heading if isinstance(mark, Text) and mark.text in remark]
    lowest = max(rect_of(mark).bottom for group in scene.groups for mark in group.marks)
    assert " ".join(mark.text for mark in foot) == remark and scene.fits_page
    assert all(lowest < mark.at[1] < scene.height for mark in foot)


def test_four_branches_are_turned_to_fit_a_column():
    class Branches(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.rows = nn.ModuleList(
                nn.Sequential(conv(width, width // 8, 1), conv(width // 8, width // 4, kernel))
                for kernel in (3, 5, 7, 9)
            )

        def forward(self, x):
            return torch.cat([row(x) for row in self.rows], 1)

    blocks = (Branches(64) for _ in range(6))
    diagram = draw(nn.Sequential(conv(3, 64), *blocks), "f32[1,3,16,16]", page="200x648pt")
    assert sum(box.title.startswith("Conv") for box in diagram._view.boxes()) == 9
    assert diagram._figure.scene.fits_page and not [*misdrawn(diagram)]
