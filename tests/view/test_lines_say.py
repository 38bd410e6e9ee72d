"""What stands beside a line, and on a box, where the wiring alone would not tell."""

import pytest
from drawn import texts
from families import IMAGE, Bottleneck, F, TwoStreams, conv, draw, nn, torch
from geometry import lines_in, misdrawn
from torch_models import net
from truth import untruths

import modelviz
from modelviz.view.labels.bundles import show_bundles
from modelviz.view.labels.facts import with_resampling
from modelviz.view.labels.names import class_of
from modelviz.view.records import Box, Calling, Form, Frame, Link, Panel
from modelviz.view.slots import Slot


class Latent(nn.Module):
    """Its key has two parts. They are joined, or written into an empty array."""

    def __init__(self, how):
        super().__init__()
        self.how = how
        self.ask, self.both, self.place = nn.Linear(16, 24), nn.Linear(16, 32), nn.Linear(16, 8)

    def forward(self, x):
        layers = self.ask, self.both, self.place
        query, both, place = (f(x).unflatten(-1, (2, -1)).transpose(1, 2) for f in layers)
        part, value = both.chunk(2, -1)
        if self.how == "joined":
            key = torch.cat([part, place], -1)
        else:
            key = torch.empty(query.shape, device=x.device)
            key[..., :8].copy_(part)
            key[..., 8:].copy_(place)
        if self.how == "scaled in place":
            query[..., :4].mul_(2)
        return F.scaled_dot_product_attention(query, key, value)


def operands(how):
    boxes = draw(Latent(how), "f32[1,5,16]")._view.boxes()
    return {box.title: box.shape for box in boxes if box.shape[:1].isalpha()}


def test_the_lines_into_an_attention_are_named():
    assert operands("joined") == {"ask": "q", "concat": "k"}


def test_no_line_is_misnamed_after_a_write():
    true = {"ask": "q", "both": "k, v", "place": "rest of k"}
    assert operands("written") == true
    assert operands("scaled in place").items() <= true.items()


def test_two_streams_have_a_line_each():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)

        def forward(self, a, b):
            return a + self.first(a) * b.mean(), b + self.second(b)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(Pair() for _ in range(3))

        def forward(self, a, b):
            for block in self.blocks:
                a, b = block(a, b)
            return torch.cat([a, b])

    diagram = draw(Model(), "f32[3,8]", "f32[5,8]", collapse="Pair")
    twins = [(k.name, len(way)) for k, way in lines_in(diagram._figure.scene) if k.name]
    assert twins == [("[5, 8]", 2), ("[3, 8]", 2)]
    assert texts(diagram.to_svg()).count("[3, 8]") == 2 and not [*misdrawn(diagram)]
    assert '-->|"[3, 8]"|' in diagram.to_bytes("mmd").decode()
    assert "label=<[3, 8]>" in diagram.to_dot()
    assert "[3, 8]" not in diagram.view(collapse="Pair", shapes=False).to_svg()


def test_like_convolutions_of_a_long_chain_are_counted():
    layers, given = [], 3
    for width, count in ((8, 2), (16, 2), (32, 3)):
        layers += [conv(given, width), *(conv(width, width) for _ in range(count - 1))]
        layers.append(nn.MaxPool2d(2))
        given = width
    diagram = draw(nn.Sequential(*layers, conv(32, 32, 1)), IMAGE)
    said = [box.title for box in diagram._view.boxes() if "Conv" in box.title]
    rows = [f"(Conv 3×3, {width} · BN · ReLU) ×{n}" for width, n in ((8, 2), (16, 2), (32, 3))]
    assert said == [*rows, "Conv 1×1, 32 · BN · ReLU"]
    assert not list(untruths(diagram))


@pytest.mark.parametrize(
    ("strides", "said"),
    [((1, 2), "C, then down 2×"), ((2, 1), "down 2×, then C"), ((1, 1), "C"), ((2, 2), "C")],
)
def test_a_container_tells_of_its_one_change_of_resolution(strides, said):
    class Level(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last = (nn.Conv2d(16, 16, 1, stride) for stride in strides)
            self.blocks = nn.Sequential(*(Bottleneck(16, 4, 1) for _ in range(9)))

        def forward(self, x):
            return self.last(self.blocks(self.first(x)))

    outline = draw(nn.Sequential(conv(3, 16), Level()), IMAGE)._outline
    [level] = (slot for slot in walk(Slot(outline, [outline.root])) if class_of(slot) == "Level")
    assert with_resampling("C", level) == said


def walk(slot):
    return [slot, *(inner for child in slot.children for inner in walk(child))]


def test_a_shape_is_that_of_the_line_that_it_stands_beside():
    class Quantizer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Linear(8, 4)

        def forward(self, x):
            return (y := self.inner(x)).sum(), y.sin()

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.quantize, self.head = Quantizer(), nn.Linear(4, 2)

        def forward(self, x):
            loss, y = self.quantize(x)
            return self.head(y), loss

    boxes = draw(Model(), "f32[3,8]", collapse="quantize")._view.boxes()
    assert next(box.shape for box in boxes if box.title == "quantize") == "[3, 4]"


def test_an_attention_is_not_named_after_its_softmax():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.q, self.k, self.v = (nn.Linear(8, 8) for _ in range(3))
            self.weigh = nn.Softmax(-1)

        def forward(self, x):
            return self.weigh(self.q(x) @ self.k(x).mT) @ self.v(x)

    titles = [box.title for box in draw(Model(), "f32[2,5,8]")._view.boxes()]
    assert "attention" in titles and "weigh" not in titles


def test_the_parts_of_a_split_leave_by_lines_of_their_own():
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.both, self.mix = nn.Linear(8, 64), nn.Linear(32, 32)

        def forward(self, x):
            value, gate = self.both(x).chunk(2, -1)
            return self.mix(value) * gate.tanh()

    assert len(starts_of_lines(draw(Gated(), "f32[2,8]"), "both")) == 2


def starts_of_lines(diagram, title):
    assert not [*untruths(diagram), *misdrawn(diagram)]
    source = next(box for box in diagram._view.boxes() if box.title.startswith(title))
    lines = lines_in(diagram._figure.scene)
    return {points[0] for link, points in lines if link.source == source.id}


def test_the_halves_of_an_image_do_not_fork_from_one_line():
    def after_a_layer(self, x):
        kept, worked = self.widen(x).chunk(2, 1)
        return torch.cat([kept, self.work(worked)], 1)

    def of_the_input(self, x):
        kept, worked = x.chunk(2, 1)
        return torch.cat([kept, self.work(worked)], 1)

    model = net(after_a_layer, widen=conv(3, 16), work=conv(8, 8, 5))
    assert len(starts_of_lines(draw(model, IMAGE), "widen")) == 2
    model = nn.Sequential(conv(3, 16), net(of_the_input, work=conv(8, 8, 5)))
    assert len(starts_of_lines(draw(model, IMAGE), "channel split")) == 2


def test_lines_from_a_stack_fork_only_if_they_carry_one_tensor():
    def forward(self, first, second):
        first, second = self.streams(first, second)
        return self.head(first[0]), first, second

    model = net(forward, streams=TwoStreams(), head=nn.Linear(16, 4))
    diagram = draw(model, "f32[2,5,16]", "f32[2,5,8]", collapse="blocks")
    assert len(starts_of_lines(diagram, "blocks")) == 2


def test_the_value_that_leaves_a_fused_layer_is_named_too():
    def forward(self, x):
        query, key, value = self.fused(x)[:, None].chunk(3, -1)
        return F.scaled_dot_product_attention(self.first(query), self.second(key), value)

    model = net(forward, fused=nn.Linear(8, 24), first=nn.RMSNorm(8), second=nn.RMSNorm(8))
    diagram = draw(model, "f32[1,5,8]")
    assert {"q", "k", "v"} <= {*texts(diagram.to_svg())} and not [*misdrawn(diagram)]


def test_an_input_that_nothing_reads_says_so():
    model = net(lambda self, x, spare: self.layer(x), layer=nn.Linear(4, 4))
    lines = {box.title: box.lines for box in draw(model, "f32[1,4]", "f32[2]")._view.boxes()}
    assert (lines["x"], lines["spare"]) == ((), ("not read",))


def test_a_loop_says_what_goes_round():
    jax = pytest.importorskip("jax")

    def model(weight, start, steps):
        def step(state, x):
            return jax.nn.relu(jax.numpy.sin(state) @ weight + x), None

        return jax.lax.scan(step, jax.numpy.tanh(start), steps)[0]

    specs = map(modelviz.spec, ("f32[4,4]", "f32[4]", "f32[7,4]"))
    overview = modelviz.trace(model, *specs)._view.panels[0].content
    assert "dashed: next step" in list(overview.frames())[1].lines
    said = [box.title for box in overview.boxes() if box.shape.startswith("initial state")]
    assert said == ["tanh"]


def test_one_line_into_a_concat_says_what_it_joins():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)

        def forward(self, x, y):
            return self.first(x), self.second(y)

    model = net(lambda self, x, y: torch.cat(self.pair(x, y)[::-1], 1), pair=Pair())
    diagram = draw(model, "f32[1,6,8]", "f32[1,2,8]", collapse=["pair"])
    assert "concat 2 + 6" in [box.title for box in diagram._view.boxes()]


def test_a_line_between_two_containers_says_how_many_skips_it_carries():
    def between(count, *others):
        ends = [Box(name, name, form=Form.CLOSED, calling=Calling.HELD) for name in "abc"]
        link = Link("a", "c", (modelviz.spec("f32[2]"),), values=frozenset(range(count)))
        panel = Panel("", Frame("", "", items=ends), [link, *(Link(*pair) for pair in others)])
        show_bundles(panel, True)
        return panel.links[0].name

    assert [between(1), between(3), between(3, "ab", "bc")] == ["", "3 tensors", "3 skips"]


@pytest.mark.parametrize(("second", "forks"), [(slice(4, None), 0), (slice(None), 1)])
def test_the_parts_of_any_result_do_not_fork_from_one_line(second, forks):
    def forward(self, x):
        x = self.norm(x)
        return self.left(x[:, :4] if second.start else x), self.right(x[:, second])

    model = net(forward, norm=nn.LayerNorm(8), left=nn.Linear(8, 3), right=nn.Linear(8, 5))
    links = draw(model, "f32[1,10,8]")._view.panels[0].links
    first, other = (link.values for link in links if link.source == links[0].target)
    assert len(first & other) == forks


def test_the_first_parts_of_two_splits_are_two_tensors():
    def forward(self, x):
        x = self.both(x)
        return self.left(x.split([8, 16], -1)[0]), self.right(x.split([16, 8], -1)[0])

    model = net(forward, both=nn.Linear(8, 24), left=nn.Linear(8, 3), right=nn.Linear(16, 5))
    assert len(starts_of_lines(draw(model, "f32[1,10,8]"), "both")) == 2


class Grouped(nn.Module):
    """Four heads share two of keys and values. With `cut`, a layer's axis is cut another way."""

    def __init__(self, cut=False):
        super().__init__()
        self.q, self.k, self.v, self.cut = (
            nn.Linear(16, 32),
            nn.Linear(16, 16),
            nn.Linear(16, 16),
            cut,
        )

    def forward(self, x):
        query = self.q(x) * 0.5
        query = query.view(1, 6, 8, 4).transpose(2, 3) if self.cut else query.view(1, 6, 4, 8)
        key, value = (f(x).view(1, 6, 2, 8).repeat_interleave(2, 2) for f in (self.k, self.v))
        return F.scaled_dot_product_attention(*(y.transpose(1, 2) for y in (query, key, value)))


@pytest.mark.parametrize("cut", [False, True])
def test_the_lines_into_an_attention_give_their_heads(cut):
    shapes = {box.title: box.shape for box in draw(Grouped(cut), "f32[1,6,16]")._view.boxes()}
    assert (shapes["k"], shapes["v"]) == ("2 × 8", "2 × 8")
    assert shapes["q"] == ("[1, 6, 32]" if cut else "4 × 8")


@pytest.mark.parametrize("has_keys_first", [False, True])
def test_the_lines_into_a_written_out_attention_are_named_if_that_is_certain(has_keys_first):
    def forward(self, x):
        query, key, value = self.ask(x), self.offer(x), self.give(x)
        if has_keys_first:
            return (key @ query.mT).mT.softmax(-1) @ value
        return (query @ key.mT).softmax(-1) @ value

    layers = {name: nn.Linear(16, 16) for name in ("ask", "offer", "give")}
    boxes = draw(net(forward, **layers), "f32[1,5,16]")._view.boxes()
    found = {box.title: box.shape for box in boxes if box.shape[:1].isalpha()}
    assert found == ({} if has_keys_first else {"ask": "q", "offer": "k", "give": "v"})


@pytest.mark.parametrize(
    ("forward", "said"),
    [
        (lambda self, x: self.a(x) - self.b(x), "subtract b"),
        (lambda self, x: self.b(x) - self.a(x), "subtract a"),
        (lambda self, x: self.a(x) - (self.b(x) + x), "subtract from a"),
    ],
)
def test_which_line_is_subtracted(forward, said):
    model = net(forward, a=nn.Linear(8, 8), b=nn.Linear(8, 8))
    assert f">{said}<" in modelviz.trace(model, modelviz.spec("f32[2,8]")).to_svg()


def test_a_subtracted_line_is_named_if_its_box_is_not():
    layers = {"a": nn.Linear(8, 8), "b": nn.Linear(8, 8)}
    model = net(lambda self, x: (self.a(x) + x) - self.b(x) * x, **layers)
    [panel] = modelviz.trace(model, modelviz.spec("f32[2,8]"))._view.panels
    forms = {box.id: box.form for box in panel.content.boxes()}
    assert [forms[link.source] for link in panel.links if link.name == "minus"] == [Form.PRODUCT]
