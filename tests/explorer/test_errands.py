"""What a reader comes to the explorer for: finding a thing, linking to it, and its facts."""

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from explorer_page import box, crumbs, fill_of, search, titles

import modelviz
from modelviz.render.theme import load_theme

IMAGE, X = modelviz.spec("f32[1,8,8,3]"), modelviz.spec("f32[2,8]")
PHONE = {"size": (390, 780), "has_touch": True, "is_mobile": True}


class Stage(hk.Module):
    def __init__(self, name):
        super().__init__(name)
        self.wide = hk.Conv2D(25, 3, name="wide")  # Haiku puts a /~/ into its path.

    def __call__(self, x):
        return hk.Conv2D(3, 1, name="narrow")(jax.nn.relu(self.wide(x)))


def net(x, stages=60):
    for i in range(stages):
        x = Stage(f"stage_{i}")(x)
    return hk.Linear(7, name="head")(x)


@pytest.fixture(scope="module")
def diagram():
    return modelviz.trace(net, IMAGE)


@pytest.fixture(scope="module")
def small():
    return modelviz.trace(net, IMAGE, 3)


def hits(page, query):
    page.fill("#search", query)
    return [" ".join(text.split()) for text in page.locator("#hits > div").all_inner_texts()]


def test_all_ops_opens_the_modules_within_or_says_why_not(show, diagram):
    with show(diagram, "#stage_4?ops") as page:
        assert titles(page, ".cluster") == ["wide", "narrow"]
        assert sum(title.startswith("conv_general") for title in titles(page)) == 2
        assert page.is_hidden("#notice") and page.inner_text("#count") == "5 of 60"
        page.locator("#crumbs").get_by_text("net").click()
        assert "ops are too many" in page.inner_text("#notice") and "stage ×60" in titles(page)


def test_a_gradient_keeps_its_sign_and_can_be_searched_for(show):
    model = hk.without_apply_rng(hk.transform(lambda x: net(x, 2).sum()))
    params = jax.eval_shape(model.init, jax.random.key(0), jnp.zeros(IMAGE.shape))
    with show(modelviz.trace(jax.grad(model.apply), params, IMAGE)) as page:
        assert [hit[0] for hit in hits(page, "stage_1")[:2]] == ["s", "∇"]
        for query in ("∇stage_1", "∇ stage_1", "stage_1 gradient", "backward stage_1"):
            found = hits(page, query)
            assert found[0].startswith("∇ stage_1") and all(hit[0] == "∇" for hit in found)
        assert not any("∇" in hit for hit in hits(page, "forward stage_1"))
        page.keyboard.press("Escape")
        search(page, "∇ stage_1")
        assert crumbs(page)[-1] == "∇ stage_1" and {"∇ wide", "∇ narrow"} <= set(titles(page))
        assert "from relu" in titles(page) and "forward" not in page.text_content("#sheet")
        assert "param" not in page.text_content("#sheet")  # It reads only some of them.
        assert hits(page, "gradient")[0].startswith("∇ head")
        assert not any("parameter" in hit for hit in hits(page, "gradient"))
        page.keyboard.press("Escape")
        page.keyboard.press("o")
        assert "w" in titles(page) and "∇ w" not in titles(page)


def test_search_puts_modules_first_and_matches_what_a_box_says(show, diagram):
    with show(diagram) as page:
        for query in ("conv", "3×3", "3x3", "3x3 conv", "[1, 8, 8, 25]", "f32[1,8,8,25]"):
            assert hits(page, query)[0] == "wideConv2D stage_0/~/wide", query
        for path in ("stage_7/~/wide", "stage_7/wide", "stage_7.wide"):
            assert hits(page, path)[0] == "wideConv2D stage_7/~/wide", path
        assert hits(page, "stage_7/~/wide/w")[0] == "wparameter stage_7/~/wide/w"


def test_every_path_of_the_summary_is_found_and_is_a_link(show, small):
    paths = [row["path"] for row in small.summary(depth=3).rows if row["path"]]
    assert "stage_0/~/wide" in paths
    with show(small) as page:
        for path in paths:
            assert hits(page, path)[0].endswith(f" {path}")
            page.evaluate("path => location.hash = path", path)
            page.locator("#panel").get_by_text(path, exact=True).first.wait_for()


def test_search_goes_on_to_its_last_result_and_focus_follows_the_choice(show, diagram):
    with show(diagram) as page:
        page.fill("#search", "relu")
        while not (last := page.locator("#hits > div", has_text="stage_59")).count():
            page.locator("#hits > div").last.scroll_into_view_if_needed()
        last.first.click()
        assert crumbs(page) == ["net", "stage_59"] and titles(page, ".node:focus") == ["relu"]
        page.keyboard.press("Tab")
        assert titles(page, ".selected") == ["narrow"]


def test_the_link_to_the_whole_model_holds_on_a_page_with_a_focus(show, small):
    with show(small.view(focus="stage_1")) as page:
        page.locator("#crumbs").get_by_text("net").click()
        page.reload()
        assert crumbs(page) == ["net"]


def test_a_page_may_open_on_all_ops_of_its_focus(show, small):
    with show(small.view(focus="stage_1", ops=True)) as page:
        assert page.url.endswith("#stage_1?ops") and titles(page, ".cluster") == ["wide", "narrow"]


def test_a_parameters_link_selects_it(show, small):
    with show(small, "#stage_2/~/wide/w") as page:
        assert crumbs(page) == ["net", "stage_2", "wide"] and titles(page, ".selected") == ["w"]
        assert page.is_hidden("#notice")


def test_a_tied_parameter_has_a_link_in_each_of_its_modules(show):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
    model[1].weight = model[0].weight
    with show(modelviz.trace(model, X), "#1.weight") as page:
        assert crumbs(page)[-1] == "1" and titles(page, ".selected") == ["weight"]
        assert page.is_hidden("#notice")


def test_back_returns_to_where_the_picture_was(show, small):
    with show(small, "#stage_1") as page:
        page.keyboard.press("ArrowDown")
        page.keyboard.press("+")
        left = page.locator("#sheet").bounding_box()
        box(page, "wide").click()
        page.go_back()
        assert page.locator("#sheet").bounding_box() == left


def test_the_colouring_and_the_theme_are_in_the_address(show, small):
    with show(small.view(color_by="memory"), "#stage_1") as page:
        page.get_by_label("Light or dark").click()
        page.select_option("#colors", "flops")
        assert page.url.endswith("#stage_1?by=flops&theme=dark")
        page.reload()
        assert fill_of(page, "wide") == load_theme("dark").colors["heat.high"]
        page.select_option("#colors", "")
        page.reload()
        assert fill_of(page, "wide") == load_theme("dark").colors["conv.fill"]


def test_a_phone_shows_a_bad_link_and_opens_a_wide_picture_legibly(show):
    def wide(x):
        return jnp.concatenate([hk.Linear(n, name=f"branch_{n}")(x) for n in range(2, 16)], -1)

    with show(modelviz.trace(wide, X).view(depth=1, page="none"), "#gone", **PHONE) as page:
        assert page.locator("#notice:visible").inner_text() == "This model has no gone."
        assert page.locator("#sheet").bounding_box()["width"] > 2 * 390
        heights = "texts => texts.map(text => text.getBoundingClientRect().height)"
        assert min(page.locator("#sheet text").evaluate_all(heights)) >= 9
        assert 0 <= box(page, "x").bounding_box()["x"] < 390


@pytest.mark.parametrize(
    "held", [{"ctrlKey": True, "altKey": True}, {"altKey": True}, {"modifierAltGraph": True}]
)
def test_brackets_work_where_they_need_altgr(show, small, held):
    with show(small, "#stage_0") as page:
        press = "held => document.body.dispatchEvent(new KeyboardEvent('keydown', held))"
        page.evaluate(press, {"key": "]", "bubbles": True} | held)
        page.evaluate(press, {"key": "]", "bubbles": True, "ctrlKey": True})
        assert crumbs(page) == ["net", "stage_1"]


def test_a_tensor_has_the_shape_in_which_a_module_is_given_it(show):
    class Biased(hk.Module):
        def __call__(self, x, bias):
            return jnp.tanh(jnp.sin(x) + bias)

    def model(x):
        return Biased()(x[None], jnp.cos(x)[None, None])

    with show(modelviz.trace(model, X), "#biased") as page:
        assert "biasf32[1,1,2,8]" in page.text_content("#panel")
        shapes = page.locator("#sheet .shapes text").all_text_contents()
        assert "[1, 1, 2, 8]" in shapes and "[2, 8]" not in shapes


def test_a_source_is_named_after_its_expression_and_its_module(show, small):
    with show(small, "#stage_1/narrow?ops") as page:
        assert box(page, "from relu").get_attribute("aria-label") == "from relu, after wide"
        page.locator("#sheet .node.conv, #sheet .node", has_text="conv_general").click()
        assert "relu after wide" in page.text_content("#panel")


def test_frames_have_shares_and_the_legend_covers_nothing(show, small):
    for address, expected in (("#/?by=params", "99%"), ("#stage_1?ops&by=params", "90%")):
        with show(small, address, **PHONE) as page:
            assert expected in page.locator("#sheet .shares text").all_text_contents()
            fill = page.locator("#sheet .cluster > rect").first.get_attribute("fill")
            assert fill == load_theme("light").colors["heat.3"]
            stage, legend = (page.locator(name).bounding_box() for name in ("#stage", "#legend"))
            assert stage["y"] + stage["height"] <= legend["y"]


def test_the_front_card_of_a_stack_is_the_one_that_lights_up(show):
    def model(x):
        return jnp.stack([hk.Linear(4, name=f"head_{i}")(x) for i in range(6)])

    with show(modelviz.trace(model, X)) as page:
        stack = page.locator("#sheet .node", has_text="×6")
        stack.hover()
        lines = stack.locator("rect").evaluate_all(
            "all => all.map(r => getComputedStyle(r).stroke)"
        )
        assert lines[0] == lines[1] != lines[2]


def test_a_layer_has_the_figures_colour_whatever_its_class_is_called(show):
    class Conv1D(hk.Module):
        def __call__(self, x):
            return x @ hk.get_parameter("w", [8, 8], init=jnp.zeros)

    class Outer(hk.Module):
        def __call__(self, x):
            return jnp.sin(jnp.tanh(Conv1D(name="inner")(x)))

    with show(modelviz.trace(lambda x: Outer()(x), X), "#outer") as page:
        assert fill_of(page, "inner") == load_theme("light").colors["linear.fill"]


def test_inner_pictures_say_what_is_frozen(show):
    def model(x):
        return Stage("head")(jax.lax.stop_gradient(Stage("body")(x)))

    with show(modelviz.trace(model, IMAGE), "#body") as page:
        assert box(page, "wide").get_attribute("aria-label").endswith(", frozen")
        assert fill_of(page, "wide") == load_theme("light").colors["op.fill"]
        search(page, "head")
        assert "frozen" not in page.text_content("#sheet")


def test_no_section_is_empty(show):
    def model(x):
        return x + hk.get_parameter("nothing", [0], init=jnp.zeros).sum()

    with show(modelviz.trace(model, X)) as page:
        assert page.locator("#panel h2").all_text_contents() == [
            "Weights and memory",
            "Inputs",
            "Outputs",
        ]


def test_a_failed_models_totals_are_called_partial(show):
    with pytest.raises(TypeError) as failure:
        modelviz.trace(lambda x: hk.Linear(3)(x) + x, X)
    with show(failure.value.diagram) as page:
        said = page.inner_text("#panel")
    assert "whole model" not in said and "only what ran before the failure" in said


def test_a_diffs_page_lists_its_changes_and_marks_its_tree(show):
    def version(x, is_new):
        x = Stage("kept")(x)
        x = hk.LayerNorm(-1, True, True, name="added")(x) if is_new else x
        x = Stage("last")(x)
        x = x if is_new else hk.Bias(name="gone")(x)
        return hk.Linear(7 + is_new, name="head")(x)

    changes = modelviz.diff(*(modelviz.trace(version, IMAGE, is_new) for is_new in (False, True)))
    with show(changes) as page:
        marked = page.locator("#tree :is(.added, .removed, .changed)").all_text_contents()
        assert marked[1:] == ["+ added", "− gone", "Δ head"]
        assert page.locator("#panel .changes button").count() == len(changes.changes)
        for index, name in enumerate(marked[1:]):
            page.locator("#panel .changes button").nth(index).click()
            assert titles(page, ".selected") == [name]
            page.keyboard.press("Escape")
