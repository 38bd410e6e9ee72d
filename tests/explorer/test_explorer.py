"""The explorer, used in Chromium as a reader would."""

import tomllib
from xml.etree import ElementTree

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from browser import visit
from explorer_page import box, crumbs, fill_of, search, titles
from small_diagrams import with_panels

import modelviz
from modelviz.render.theme import load_theme

X = modelviz.spec("f32[2,8]")
LIGHT, DARK = load_theme("light").colors, load_theme("dark").colors
MARKUP = "</script><img src=x onerror=alert(1)>{{ 7 }}&amp;"


class Block(hk.Module):
    def __call__(self, x):
        y = hk.Linear(32, name="expand")(x)
        return x + hk.Linear(8, name="project")(jax.nn.softmax(y))


def net(x, blocks=80):
    x = hk.Linear(8, name="stem")(x)
    for i in range(blocks):
        x = Block(name=f"block_{i}")(x)
    return hk.Linear(3, name="head")(x)


@pytest.fixture(scope="module")
def diagram():
    return modelviz.trace(net, X)


@pytest.fixture(scope="module")
def file(diagram, tmp_path_factory):
    diagram.save(file := tmp_path_factory.mktemp("explorer") / "net.html")
    return file


@pytest.fixture
def page(browser, file):
    with visit(browser, file) as page:
        yield page


def test_it_opens_on_the_default_picture(page, diagram):
    saved = ElementTree.fromstring(diagram.to_svg())
    words = [text.text for text in saved.iter("{http://www.w3.org/2000/svg}text")]
    assert page.locator("#sheet text").all_text_contents() == words
    assert any("×80" in word for word in words)


def test_a_panel_leads_to_the_first_block_that_it_stands_for(show):
    with show(with_panels()) as page:
        assert "a" in page.locator("#sheet text").all_text_contents()
        box(page, "down").click()
        assert crumbs(page) == ["net", "block_16_0", "down"]


def test_clicks_lead_down_to_the_ops_and_back(page):
    page.locator("#sheet text", has_text="×80").first.click()
    assert crumbs(page) == ["net", "block_0"]
    box(page, "softmax").click()
    assert crumbs(page) == ["net", "block_0", "softmax"]
    assert {"exp", "from expand", "to project"} <= set(titles(page))

    page.go_back()
    assert page.url.endswith("#block_0") and "softmax" in titles(page)
    page.go_forward()
    page.locator("#crumbs").get_by_text("net").click()
    assert "head" in titles(page)
    page.get_by_label("Back").click()
    page.wait_for_url("**#block_0/softmax")
    page.keyboard.press("Escape")
    assert crumbs(page) == ["net", "block_0"]


def test_a_link_opens_one_block_under_its_own_name(browser, file):
    with visit(browser, file, "#block_41") as page:
        assert {"from block_40", "to block_42"} <= set(titles(page))
        assert page.locator("#count").inner_text() == "42 of 80"
        assert page.locator("#tree [aria-current]").inner_text().startswith("block_41")
        box(page, "expand").click()
        page.get_by_label("Next copy").click()
        assert page.url.endswith("#block_42/expand")
        page.get_by_label("Copy", exact=True).select_option(label="block_79")
        page.keyboard.press("Tab")
        page.locator("#crumbs").get_by_text("block_79").click()
        box(page, "to head").click()
        assert crumbs(page) == ["net", "head"]


@pytest.mark.parametrize("address", ["#gone", "#%E0%A4%A", "#block_3?in=n0.9,x&at=constructor"])
def test_a_broken_link_opens_what_it_can(browser, file, address):
    with visit(browser, file, address) as page:
        assert crumbs(page) == (["net", "block_3"] if "block" in address else ["net"])
        assert ("This model has no" in page.inner_text("#notice")) == ("block" not in address)


def test_the_panel_tells_all_about_the_selection(browser, file):
    with visit(browser, file, "#block_7") as page:
        box(page, "expand").click(modifiers=["Shift"])
        page.reload()
        assert crumbs(page) == ["net", "block_7"]
        said = " ".join(page.text_content("#panel").split())
        line = Block.__call__.__wrapped__.__code__.co_firstlineno + 1
        for fact in (
            *("Linear", "block_7/expand", "288parameters", "1.02kFLOPs", "f32[2,8]", "f32[2,32]"),
            *("wf32[8,32] · 256", "bf32[32] · 32", f"test_explorer.py:{line}"),
        ):
            assert fact in said


def test_search_jumps_to_a_name_a_class_or_an_op(page):
    search(page, "block_57")
    assert crumbs(page) == ["net", "block_57"]
    search(page, "LINEAR")
    assert crumbs(page) == ["net", "stem"]
    search(page, "block_12 softmax")
    assert crumbs(page) == ["net", "block_12"] and titles(page, ".selected") == ["softmax"]
    search(page, "block_12 exp")
    assert titles(page, ".selected") == ["exp"] and page.is_checked("#ops")
    search(page, "nothing like it")
    assert page.inner_text("#hits") == "Nothing matches."


def test_the_tree_leads_to_any_module(page):
    page.get_by_label("Contents of block_63", exact=True).click()
    page.get_by_title("block_63/project · Linear").click()
    assert crumbs(page) == ["net", "block_63", "project"]


def test_hovering_lights_up_both_neighbours(page):
    box(page, "expand").hover()
    assert titles(page, ".node.before") == ["stem"]
    assert [title.lower() for title in titles(page, ".node.after")] == ["softmax"]
    page.mouse.move(0, 0)
    assert page.locator(".hovered, .before, .after").count() == 0


def test_mouse_and_keyboard_move_the_picture(page):
    def place():
        return page.locator("#sheet").bounding_box()

    first = place()
    box(page, "stem").hover()
    page.mouse.down()
    page.mouse.move(300, 300, steps=3)
    page.mouse.up()
    assert place()["x"] < first["x"] and crumbs(page) == ["net"]
    page.keyboard.press("0")
    page.keyboard.press("ArrowDown")
    assert place()["y"] == pytest.approx(first["y"] - 60)
    page.keyboard.press("+")
    assert place()["width"] == pytest.approx(first["width"] * 1.25, rel=0.01)
    page.get_by_label("Fit (0)").click()
    assert place() == first

    page.focus("#stage")
    page.keyboard.press("Tab")
    assert page.inner_text("#panel h1").endswith("×80")
    page.keyboard.press("Enter")
    assert crumbs(page) == ["net", "block_0"]


def test_a_phone_can_pinch_and_tap(browser, file):
    with visit(browser, file, size=(390, 780), has_touch=True, is_mobile=True) as page:
        for control in page.locator("header > :visible, .float:visible").all():
            edges = control.bounding_box()
            assert edges["x"] >= 0 and edges["x"] + edges["width"] <= 390
        width = page.locator("#sheet").bounding_box()["width"]
        device = page.context.new_cdp_session(page)
        for kind, gap in (("touchStart", 40), ("touchMove", 80), ("touchEnd", 0)):
            points = [{"x": 195 + side * gap, "y": 400} for side in (-1, 1) if gap]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        assert page.locator("#sheet").bounding_box()["width"] == pytest.approx(2 * width, rel=0.05)
        page.get_by_label("Fit (0)").tap()
        box(page, "head").tap()
        assert crumbs(page) == ["net", "head"]
        page.tap("#panel .handle")
        assert "f32[8,3]" in page.inner_text("#panel")
        page.tap("#menu")
        page.get_by_title("block_70 · Block").tap()
        assert crumbs(page) == ["net", "block_70"] and page.is_hidden("#tree")


def test_colours_change_and_the_download_has_them(page):
    assert fill_of(page, "expand") == LIGHT["linear.fill"]
    page.get_by_label("Light or dark").click()
    assert fill_of(page, "expand") == DARK["linear.fill"]
    for measure, caption in (
        ("FLOPs", "FLOPs"),
        ("Memory", "activations"),
        ("Parameters", "44.3k"),
    ):
        page.get_by_label("Colour by").select_option(label=measure)
        assert caption in page.text_content("#legend")
    assert fill_of(page, "expand") == DARK["heat.high"]
    assert fill_of(page, "softmax") == DARK["heat.low"]

    search(page, "block_9")
    with page.expect_download() as download:
        page.get_by_label("Download").click()
    assert download.value.suggested_filename == "block_9.svg"
    saved = ElementTree.parse(download.value.path()).getroot()
    assert {"block_9", "from block_8", "52%", "share of 552 parameters"} <= set(saved.itertext())
    assert DARK["heat.high"] in {element.get("fill") for element in saved.iter()}


def test_it_follows_the_readers_scheme(browser, file):
    with visit(browser, file, color_scheme="dark") as page:
        assert fill_of(page, "head") == DARK["linear.fill"]


def test_without_scripts_it_is_the_picture(browser, file):
    with visit(browser, file, java_script_enabled=False) as page:
        assert page.get_by_alt_text("Architecture of net").bounding_box()["height"] > 200


def test_view_options_set_how_it_opens(show):
    small = modelviz.trace(net, X, 3)
    with show(small.view(focus="block_1", theme="dark", color_by="flops", title="Mine")) as page:
        assert crumbs(page) == ["Mine", "block_1"]
        assert fill_of(page, "expand") == DARK["heat.high"]
    with show(small.view(ops=True, direction="LR")) as page:
        assert "exp" in titles(page)
        page.uncheck("#ops")
        assert "exp" not in titles(page) and "head" in titles(page)


def test_the_panel_offers_an_edit_that_matches_the_box(show, diagram):
    edits = {"group": {"name": "Ends", "match": ["head"], "color": "gold"}}
    with show(diagram.view(edits=edits), permissions=["clipboard-read", "clipboard-write"]) as page:
        entries = []
        for name in ("stem", "expand", "head"):
            box(page, name).click(modifiers=["Shift"])
            page.get_by_role("button", name="Copy", exact=True).click()
            page.get_by_role("button", name="Copied").wait_for()
            entries.append(page.evaluate("navigator.clipboard.readText()"))
        search(page, "block_7")
        entries.append(page.locator("#panel .entry").text_content())
    assert entries[:3] == [f'[[edit]]\nmatch = "{name}"\n' for name in ("stem", "expand", "head")]
    renamed = diagram.view(edits=tomllib.loads(entries[3] + 'name = "Ours"'))
    assert "Ours" in renamed.to_svg() and "×72" in renamed.to_svg()


def test_many_inputs_and_a_long_chain_open_in_stages(show):
    def chain(batch):
        x = sum(batch.values())
        for width in range(3, 73):
            x = hk.Linear(width, with_bias=False, name=f"to_{width}")(x)
        return x

    with show(modelviz.trace(chain, {f"k{i:02}": X for i in range(30)})) as page:
        box(page, "batch").click()
        page.locator("#sheet .closed").last.click()
        assert "batch.k29" in titles(page)
        search(page, "to_40")
        assert crumbs(page)[-1] == "to_40" and "from to_39" in titles(page)
        page.keyboard.press("Escape")
        page.reload()
        assert "to_40" in titles(page)


def test_a_failed_model_and_its_saved_trace(show, tmp_path):
    def broken(x):
        return Block(name="narrow")(Block(name="fine")(x)[:, :5])

    with pytest.raises(TypeError) as failure:
        modelviz.trace(broken, X)
    failure.value.diagram.save(tmp_path / "net.json")
    with show(modelviz.load(tmp_path / "net.json")) as page:
        assert "incompatible shapes" in page.inner_text("#panel")
        page.get_by_text("Show the op").click()
        assert crumbs(page) == ["broken", "narrow"]
        assert titles(page, ".selected")[0].startswith("✗")


def test_the_totals_on_a_diffs_page_are_the_new_versions(show):
    old, new = (modelviz.trace(net, X, blocks) for blocks in (3, 2))
    with show(new) as page:
        totals = page.inner_text("#panel .totals")
    with show(modelviz.diff(old, new)) as page:
        assert page.inner_text("#panel .totals") == totals
        assert any(title.startswith("− ") for title in titles(page))


def test_markup_in_names_stays_text(show):
    diagram = modelviz.trace(lambda batch: net(batch[MARKUP], 3), {MARKUP: X})
    stem = diagram.graph.subgraphs[0]
    stem.title = stem.path = stem.type = stem.source = MARKUP
    stem.settings[MARKUP] = MARKUP
    with show(diagram.view(title=MARKUP)) as page:
        assert page.title() == MARKUP and f"batch.{MARKUP}" in page.text_content("#panel")
        page.locator("#tree ul ul .name").first.click()
        page.reload()
        assert crumbs(page) == [MARKUP, MARKUP]
        assert page.text_content("#panel").count(MARKUP) == 6
        page.fill("#search", "onerror")
        assert MARKUP in page.text_content("#hits")
        assert page.locator("img").count() == 0


def test_a_model_that_does_nothing(show):
    with show(modelviz.trace(lambda x: x, jnp.ones(3))) as page:
        assert titles(page) == ["x", "output"]


def test_the_page_is_the_same_each_time_and_its_repr_one_line():
    first, second = (modelviz.trace(net, X, 2).explore() for _ in range(2))
    assert first.html == second.html
    assert repr(first).startswith("<Explorer 'net': 1.2k parameters") and "\n" not in repr(first)
