import json
from xml.etree import ElementTree

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from browser import chromium, visit
from geometry import misdrawn, outline_of

import modelviz
from modelviz.layout.scene import Rect, Shape
from modelviz.passes.records import Role
from modelviz.view.records import Box, Health


def charts(diagram, title):
    [item] = [i for p in diagram._view.panels for i in p.content.walk() if i.title == title]
    return item.charts


def rows(diagram):
    return {row["path"]: row for row in json.loads(diagram.to_bytes("json"))["rows"]}


def test_a_fold_has_a_bar_for_each_copy_as_high_as_its_std(healthy):
    values, gradients = charts(healthy, "mix")
    for chart, key in (values, "std"), (gradients, "grad_norm"):
        amounts = [rows(healthy)[f"block_{number}/mix"][key] for number in range(6)]
        wanted = [amount / max(amounts) for amount in amounts]
        assert [bar.height for bar in chart.bars] == pytest.approx(wanted)


def test_the_figure_says_what_was_made_up_and_what_got_no_gradient(healthy):
    text = "".join(ElementTree.fromstring(healthy.to_svg()).itertext())
    assert "made-up x and newly built weights" in text
    assert "No gradient reaches 2 of 16 weights: idle/" in text
    assert charts(healthy, "idle")[-1].text == "no gradient"
    assert not any(box.role == Role.ERROR for box in healthy._view.boxes())


def test_the_cause_is_red_and_its_block_stays_folded(broken):
    [red] = [box for box in broken._view.boxes() if box.role == Role.ERROR]
    assert (red.title, red.charts[0].text) == ("exp", "inf in block_3, from exp")
    [values] = charts(broken, "block ×6")
    fine, cause, non_finite = Health.FINE, Health.CAUSE, Health.NON_FINITE
    assert [bar.health for bar in values.bars] == [fine, fine, fine, cause, non_finite, non_finite]


@pytest.mark.parametrize(
    "options",
    [{"depth": 0}, {"depth": 1}, {"ops": True}, {"fold": False}, {"focus": "block_3"}],
    ids=str,
)
def test_every_view_that_holds_the_cause_has_one_red_box(broken, options):
    overview = broken.view(**options)._view.panels[0].content
    assert [box.role for box in overview.boxes()].count(Role.ERROR) == 1


def test_a_view_of_another_block_has_none(broken):
    assert Role.ERROR not in [box.role for box in broken.view(focus="block_4")._view.boxes()]


def test_a_cause_that_is_not_drawn_is_told_where_it_is_read():
    def net(params, x):
        return jnp.tanh(x @ params["w"] + jnp.log(jnp.arange(4.0) - 1))

    diagram = modelviz.probe(net, {"w": jnp.eye(4)}, jnp.ones((2, 4)))
    [red] = [box for box in diagram._view.boxes() if box.role == Role.ERROR]
    assert red.charts[0].text == "NaN from log"


def test_a_long_scan_keeps_to_the_page():
    def cell(w, x):
        return jnp.tanh(x @ w)

    def net(params, x):
        return jax.lax.scan(lambda x, _: (cell(params["w"], x), None), x, length=500)[0]

    diagram = modelviz.probe(net, {"w": jnp.eye(4) * 0.9}, jnp.arange(4.0))
    [chart, *_] = (c for p in diagram._view.panels for i in p.content.walk() for c in i.charts)
    assert len(chart.bars) == 500
    assert chart.text.endswith("(log scale)")
    assert diagram._figure.scene.fits_page


def test_time_colours_a_probe_only(healthy):
    timed = healthy.view(color_by="time", depth=1)
    shaded = [box.title.split(" · ")[0] for box in timed._view.boxes() if box.heat]
    assert shaded == ["idle", "block ×6", "head", "mean"]
    assert sum(timed._outline.overlay.shares.values()) == pytest.approx(1)
    assert "without the fusion" in timed.to_svg()
    with pytest.raises(modelviz.ModelvizError, match="modelviz probe"):
        modelviz.Diagram(healthy.graph).view(color_by="time")


@pytest.mark.parametrize("format", ["mmd", "dot", "drawio", "tex"])
def test_every_format_tells_of_the_cause(broken, format):
    assert "from exp" in broken.to_bytes(format).decode()


def test_a_summary_pools_the_copies(healthy):
    [fold] = [row for row in healthy.summary(depth=1).rows if row["repeat"] == 6]
    copies = [rows(healthy)[f"block_{number}"] for number in range(6)]
    assert fold["max"] == max(copy["max"] for copy in copies)
    assert fold["seconds"] == pytest.approx(sum(copy["seconds"] for copy in copies))
    assert fold["grad_norm"] ** 2 == pytest.approx(sum(copy["grad_norm"] ** 2 for copy in copies))


def test_the_explorer_has_histograms_times_and_a_way_to_the_cause(broken, tmp_path):
    broken.save(file := tmp_path / "probe.html")
    with chromium() as browser, visit(browser, file) as page:
        page.locator("#sheet .node", has_text="mix").click(modifiers=["Shift"])
        assert page.locator("#panel .bars button").count() == 6
        page.locator("#panel .bars button").nth(1).click()
        values = page.locator("#panel .values").inner_text()
        assert "block_1/mix" in values
        assert f"{rows(broken)['block_1/mix']['max']:.3g}" in values
        assert page.locator("#panel .histogram rect").count() == 24
        page.keyboard.press("Escape")
        page.get_by_text("Show the cause").click()
        assert "block_3" in page.locator("#crumbs").inner_text()
        assert page.locator("#sheet .node.cause text").all_text_contents() == ["exp"]
        page.select_option("#colors", "time")
        shares = page.locator("#sheet .shares text").all_text_contents()
        assert sum(float(share.strip("<%")) for share in shares) == pytest.approx(100, abs=3)


def test_tokens_give_their_range_and_floats_their_std():
    diagram = modelviz.probe(lambda ids, x: x[ids], jnp.array([1, 50256]), jnp.array([-2.0, 2]))
    assert [charts(diagram, name)[0].text for name in ("ids", "x")] == ["1 to 50256", "std 2"]


def test_a_bad_input_says_so_once():
    diagram = modelviz.probe(lambda x: x @ x, jnp.full((2, 2), jnp.nan))
    assert [chart.text for chart in charts(diagram, "x")] == ["NaN"]


def test_a_result_with_no_finite_value_has_no_std():
    def net(params, x):
        return jnp.where(x > 0, jnp.log(-x) @ params["w"], x)

    diagram = modelviz.probe(net, {"w": jnp.eye(2)}, -jnp.zeros((2, 2)) - jnp.inf)
    texts = [chart.text for box in diagram._view.boxes() for chart in box.charts]
    assert "NaN" in texts
    assert not any("std" in text for text in texts)


def test_a_train_step_tells_a_weight_that_is_cut_off_from_a_frozen_one():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    layers = {name: nn.Linear(4, 4) for name in ("fixed", "cut", "head")}
    model = nn.ModuleDict(layers | {"norm": nn.LayerNorm(4).requires_grad_(False)})
    model.fixed.requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters())

    def step(x):
        model.head(model.cut(model.norm(model.fixed(x))).detach()).sum().backward()
        optimizer.step()

    diagram = modelviz.probe(step, torch.ones(2, 4))
    assert "No gradient reaches 2 of 4 weights" in diagram.to_svg()
    marks = {
        box.title.rpartition(".")[2]: chart.is_wrong
        for box in diagram._view.boxes()
        for chart in box.charts
        if "no gradient" in chart.text
    }
    assert marks == {"cut": True}
    assert not charts(diagram, "LayerNorm")


def test_copies_that_have_no_names_are_told_by_number():
    def net(x):
        cell = hk.Linear(2, w_init=hk.initializers.Identity())
        for _ in range(6):
            x = jnp.exp(cell(x))
        return x

    diagram = modelviz.probe(net, jnp.ones((2, 2)))  # 2.7, 15, 3.8e6, inf
    [red] = [box for box in diagram._view.boxes() if box.role == Role.ERROR]
    assert red.charts[0].text == "inf in copy 4 of 6, from exp"
    assert "comes from exp, call 4 of 6, at " in diagram.cause["text"]


def test_a_gradient_of_zeros_is_told_from_none():
    def loss(params, x):
        return (x @ params["a"] @ params["b"]).sum()

    diagram = modelviz.probe(loss, {"a": jnp.eye(2), "b": jnp.zeros((2, 2))}, jnp.ones((2, 2)))
    assert "No gradient reaches 1 of 2 weights, only zeros: " in diagram.to_svg()


def test_mermaid_too_says_what_was_made_up(healthy):
    assert "made-up x" in healthy.to_bytes("mmd").decode()


def bars_and_boxes(diagram):
    groups = diagram._figure.scene.groups
    bars = [m.rect for g in groups for m in g.marks if isinstance(m, Shape) and not m.radius]
    return bars, {g.subject.title: outline_of(g) for g in groups if isinstance(g.subject, Box)}


def stacked(block):
    class Block(hk.Module):
        def __call__(self, x):
            return block(x)

    def loss(x):
        for _ in range(4):
            x = Block()(x)
        return x.mean()

    return modelviz.probe(loss, jnp.eye(4)).view(depth=2)


def test_bars_stand_in_a_margin_level_with_their_box():
    diagram = stacked(lambda x: x + jnp.tanh(hk.Linear(4, name="mix")(x)))
    bars, boxes = bars_and_boxes(diagram)
    assert min(bar.left for bar in bars) > max(box.right for box in boxes.values())
    assert sum(boxes["mix"].top < bar.bottom < boxes["mix"].bottom for bar in bars) == 2 * 4
    assert ">Gradient norm<" in diagram.to_svg()
    assert not [*misdrawn(diagram)]


def test_boxes_side_by_side_keep_their_bars_inside():
    diagram = stacked(lambda x: hk.Linear(4, name="wide")(x) / hk.Linear(1, name="thin")(x))
    bars, boxes = bars_and_boxes(diagram)
    for box in boxes["wide"], boxes["thin"]:
        assert sum(Rect.around([box, bar]) == box for bar in bars) == 2 * 4


@pytest.mark.parametrize("page", ["paper", "column", "slide", "none"])
def test_a_probe_is_drawn_without_faults(healthy, broken, page):
    for diagram in healthy.view(page=page), broken.view(page=page):
        assert not [*misdrawn(diagram)]
