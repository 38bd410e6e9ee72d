"""What each kind of edit does to a figure, and that none makes it lie."""

import random
import re
import tomllib
from functools import cache

import haiku as hk
import jax
import jax.numpy as jnp
import pytest
from drawn import folds, items, labels, words
from geometry import misdrawn, rect_of
from random_graphs import random_graph
from random_models import FAMILIES, random_model
from truth import untruths

import modelviz
from modelviz import ModelvizError
from modelviz.layout.text import width_of
from modelviz.render.theme import load_theme
from modelviz.view.records import Box, Frame

LIGHT = load_theme("light").colors


class Block(hk.Module):
    def __call__(self, x):
        y = hk.LayerNorm(-1, True, True, name="norm1")(x)
        x = x + hk.MultiHeadAttention(4, 8, w_init=jnp.zeros, name="attn")(y, y, y)
        y = hk.Linear(128, name="up")(hk.LayerNorm(-1, True, True, name="norm2")(x))
        return x + hk.Linear(32, name="down")(jax.nn.gelu(y))


class Body(hk.Module):
    def __call__(self, x):
        for number in range(8):
            x = Block(name=f"block_{number}")(x)
        return hk.LayerNorm(-1, True, True, name="final")(x)


def net(tokens):
    x = Body(name="body")(hk.Embed(100, 32, name="embed")(tokens))
    return {"logits": hk.Linear(100, name="head")(x)}


@cache
def plain():
    return modelviz.trace(net, modelviz.spec("i32[2,16]"))


def edited(*edits, group=(), diagram=None, **options):
    diagram = (diagram or plain()).view(
        edits={"edit": list(edits), "group": list(group)}, **options
    )
    assert not list(untruths(diagram)) and not list(misdrawn(diagram))
    return diagram


def titled(diagram, title):
    return next(item for item in items(diagram) if item.title == title)


def lines(diagram):
    titles = {box.id: box.title for box in diagram._view.boxes()}
    return {(titles[k.source], titles[k.target]) for p in diagram._view.panels for k in p.links}


def test_a_name_and_a_note_change_nothing_else():
    diagram = edited({"match": "attn", "name": "Our attention", "note": "new"})
    assert titled(diagram, "Our attention").lines[-1] == "new"
    assert "attn" not in words(diagram).split()
    assert [type(item) for item in items(diagram)] == [type(item) for item in items(plain())]
    assert folds(diagram) == [8]


@pytest.mark.parametrize(
    "match",
    ["tokens", "logits", "output/logits", "Embed", "block_*", "GELU", "gelu", "attn/attention"],
)
def test_modules_ends_and_idioms_can_be_matched(match):
    assert "Ours" in words(edited({"match": match, "name": "Ours"}))


@cache
def two_streams():
    class Mixer(hk.Module):
        def __call__(self, x, context):
            return Block(name="own")(hk.Linear(32)(x) * hk.Linear(32)(context.mean(0)))

    def model(x, context):
        for number in range(3):
            x = Mixer(name=f"mixer_{number}")(x, context)
        return x

    specs = modelviz.spec("f32[4,32]"), modelviz.spec("f32[6,16]")
    return modelviz.trace(model, *specs)


def ports_after(*edits):
    diagram = edited({"match": "Mixer", "show": "panel"}, *edits, diagram=two_streams())
    assert not diagram._view.unseen
    return diagram, {b.title: b for b in diagram._view.boxes() if b.form == "port" and b.title}


def test_a_port_is_edited_by_its_title_apart_from_an_input_of_that_name():
    assert ports_after()[1].keys() == {"x", "context"}
    diagram, ports = ports_after({"match": "port/x", "name": "h.1", "note": "state"})
    assert ports.keys() == {"h.1", "context"} and ports["h.1"].lines == ("state",)
    assert titled(diagram, "x").form == "end" and "h.1" in words(diagram)
    assert ports_after({"match": "x", "name": "Image"})[1].keys() == {"x", "context"}
    assert ports_after({"match": "port/context", "hide": True})[1].keys() == {"x"}
    with pytest.raises(ModelvizError, match="is a panel's port"):
        ports_after({"match": "port/x", "color": "red"})
    rename = {"match": "port/x", "name": "h"}
    assert edited(rename, diagram=two_streams(), depth=9)._view.unseen == ["edits, edit 1"]


def test_a_renamed_stack_keeps_its_count():
    assert "Layer ×8" in words(edited({"match": "Block", "name": "Layer"}))


@pytest.mark.parametrize("match", ["block_2", "block_2/attn", "block_2/GELU"])
@pytest.mark.parametrize("change", [{"name": "Odd"}, {"color": "red"}, {"hide": True}], ids=str)
def test_an_edit_to_one_copy_takes_it_out_of_its_fold(match, change):
    diagram = edited({"match": match, **change})
    assert folds(diagram) == [2, 5] and "×8" not in words(diagram)
    assert not diagram._view.unseen


def test_later_entries_overrule_earlier_ones_key_by_key():
    first = {"match": ["up", "down"], "name": "Both", "note": "kept"}
    diagram = edited(first, {"match": "down", "name": "Second"})
    assert titled(diagram, "Both").lines[-1] == titled(diagram, "Second").lines[-1] == "kept"


def test_hiding_keeps_the_lines_and_the_counts():
    diagram = edited({"match": ["norm*", "final", "embed"], "hide": True})
    assert "LayerNorm" not in words(diagram) and "embed" not in words(diagram)
    assert {("tokens", "attn"), ("tokens", "+"), ("+", "head")} <= lines(diagram)
    assert labels(diagram)[0] == labels(plain())[0]
    assert titled(diagram, "block ×8").lines == titled(plain(), "block ×8").lines


def test_hiding_links_only_what_flows_through():
    class Apart(hk.Module):
        def __call__(self, a, b):
            return hk.Linear(3)(a), hk.Linear(5)(b)

    def two(a, b):
        return dict(zip("cd", Apart(name="apart")(a, b), strict=True))

    diagram = modelviz.trace(two, *[modelviz.spec("f32[2,4]")] * 2)
    assert lines(edited({"match": "apart", "hide": True}, diagram=diagram)) == {
        ("a", "c"),
        ("b", "d"),
    }


@cache
def convs():
    def chain(x):
        x = hk.BatchNorm(True, True, 0.9, name="bn")(hk.Conv2D(8, 3, name="stem")(x), True)
        return hk.Linear(3)(jax.nn.relu(x))

    return modelviz.trace(chain, modelviz.spec("f32[1,8,8,3]"))


def test_the_parts_of_a_conv_box():
    def said(edit):
        return "\n".join(labels(edited(edit, diagram=convs())))

    assert "First\nConv 3×3, 8 · BN · ReLU" in said({"match": "stem", "name": "First"})
    assert "First\nConv 3×3, 8 · BN · ReLU" in said({"match": "conv 3x3", "name": "First"})
    assert "Conv 3×3, 8 · ReLU" in said({"match": "bn", "hide": True})
    assert "Own\nBatchNorm" in said({"match": "bn", "name": "Own"})


@pytest.mark.parametrize("page", ["paper", "slide"])
def test_a_colour_for_one_layer_of_a_conv_box_underlines_its_word(page):
    diagram = edited({"match": "bn", "color": "#d00000"}, diagram=convs(), page=page)
    assert labels(diagram) == labels(convs().view(page=page)) and not diagram._view.unseen
    [marks] = (g.marks for g in diagram._figure.scene.groups if "#d00000.line" in str(g.marks))
    [text], bar = (m for m in marks if "BN" in getattr(m, "text", "")), marks[-1].rect
    before = width_of(text.text.partition("BN")[0], text.size)
    middle = rect_of(text).left + before + width_of("BN", text.size) / 2
    assert bar.centre[0] == pytest.approx(middle, abs=0.1) and bar.top > text.at[1]


def test_conv_boxes_whose_layers_have_other_colours_do_not_fold():
    def chain(x):
        for name in ("first", "second"):
            x = jax.nn.relu(hk.BatchNorm(True, True, 0.9, name=name)(hk.Conv2D(8, 3)(x), True))
        return x

    twice = modelviz.trace(chain, modelviz.spec("f32[1,8,8,8]"))
    boxes = edited({"match": "second", "color": "#d00000"}, diagram=twice)._view.boxes()
    colors = [box.touch.layer_colors for box in boxes if "Conv" in box.title]
    assert colors == [(), (("BN", "#d00000"),)]


def test_the_layers_of_a_plain_function_are_matched_by_their_name_in_the_figure():
    def forward(params, x):
        for layer in params["layers"]:
            x = x + jnp.tanh(x @ layer["w1"]) @ layer["w2"]
        return x

    weights = {"w1": modelviz.spec("f32[4,8]"), "w2": modelviz.spec("f32[8,4]")}
    diagram = modelviz.trace(forward, {"layers": [weights] * 6}, modelviz.spec("f32[2,4]"))
    assert "layers ×6" in words(diagram)
    said = words(
        edited({"match": "layers", "name": "Block"}, {"match": "w1", "name": "In"}, diagram=diagram)
    )
    assert {"Block ×6", "In", "w2"} <= {*said.splitlines()}


def test_a_module_stands_for_the_layer_that_has_only_its_weights():
    def model(tokens):
        x = hk.Embed(100, 32, name="words")(tokens)
        return Body(name="body")(x + hk.Embed(16, 32, name="places")(jnp.arange(16)))

    diagram = modelviz.trace(model, modelviz.spec("i32[2,16]"))
    assert "position embedding" in words(diagram)
    assert "places" not in words(edited({"match": "places", "hide": True}, diagram=diagram))
    both = edited(group=[{"name": "In", "match": ["tokens", "words", "places"]}], diagram=diagram)
    assert [box.title for box in titled(both, "In").boxes()] == ["tokens", "words", "places"]
    assert "position embedding" in words(both)


@pytest.mark.parametrize(
    "edit, message",
    [
        ({"match": "head", "color": "#ff000080"}, r"Give an opaque one.* or a role\.$"),
        ({"match": "head", "title": "Ours"}, "For a box's own title, write name"),
        ({"match": "multiheadattention"}, "Did you mean 'MultiHeadAttention'"),
    ],
)
def test_a_likely_mistake_gets_its_fix(edit, message):
    with pytest.raises(ModelvizError, match=message):
        edited(edit)


@pytest.mark.parametrize(
    "color, paint",
    [
        *((gold, "fill") for gold in ("#ffd700", "Gold", "ffd700ff", "rgb(255, 215, 0)")),
        ("dark red", "stroke"),
        ("00f", "stroke"),
    ],
)
def test_a_colour_is_the_fill_if_text_can_be_read_on_it(color, paint):
    digits = {"dark red": "#8b0000", "00f": "#0000ff"}.get(color, "#ffd700")
    diagram = edited({"match": "head", "color": color})
    assert f'{paint}="{digits}"' in diagram.to_svg()
    for format in ("dot", "mmd", "drawio", "tex", "html"):
        assert digits[1:] in diagram.to_bytes(format).decode().lower()


def test_a_role_is_a_colour_and_a_users_colour_follows_the_reader_into_the_dark():
    assert LIGHT["pool.fill"] in edited({"match": "head", "color": "pool"}).to_svg()
    svg = edited({"match": "head", "color": "gold"}, theme="auto").to_svg()
    assert f'[fill="#ffd700"]{{fill:{load_theme("dark").colors["#ffd700.fill"]}}}' in svg


def test_a_highlight_fades_all_that_is_neither_in_it_nor_around_it():
    diagram = edited({"match": "attn", "highlight": True})
    clear = {item.title for item in items(diagram) if not item.is_faded}
    assert {"attn", "block ×8", "query"} <= clear and clear.isdisjoint({"head", "tokens", "up"})
    assert LIGHT["faded.linear.fill"] in diagram.to_svg()
    assert LIGHT["faded.text"] not in plain().to_svg()


def test_show_says_how_a_module_is_drawn():
    assert "query" not in words(edited({"match": "attn", "show": "closed"}))
    assert isinstance(titled(edited({"match": "attn", "show": "inline"}), "attn"), Frame)
    for options in ({}, {"depth": 9}):
        diagram = edited({"match": "Block", "show": "panel"}, **options)
        assert [call.letter for call in titled(diagram, "block ×8").calls] == ["a"]
    assert "query" in words(edited({"match": "attn", "show": "closed"}, expand="attn"))


def test_an_edit_opens_the_way_to_itself_or_else_says_that_it_cannot():
    edit = {"match": "key", "name": "Ours"}
    assert "key" not in words(plain().view(page="230x300pt"))
    assert "edits, edit 1 does not show" in edited(edit, page="5x5cm")._notice()
    assert "edit 1" in edited(edit, depth=1)._notice()
    assert "Ours" in words(edited(edit, page="column"))


def test_an_edit_that_cannot_show_gives_a_warning_and_fades_nothing(tmp_path):
    diagram = edited({"match": "body", "hide": True}, {"match": "up", "highlight": True})
    assert not any(item.is_faded for item in items(diagram))
    with pytest.warns(UserWarning, match="edit 2 does not show"):
        diagram.save(tmp_path / "net.svg")


@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_every_title_of_a_figure_can_be_matched(seed):
    diagram = random_model(seed)
    drawn = [item for item in items(diagram) if item.uses and not item.id.startswith("panel")]
    titles = {item.title for item in drawn if item.uses[0].kind != "range"} - {""}
    assert diagram.view(edits={"edit": {"match": sorted(titles)}})
    for title in sorted(titles, key=len)[-2:]:
        renamed = diagram.view(edits={"edit": {"match": title, "name": "Ours"}}, page="none")
        assert any("Ours" in label for label in labels(renamed)), title


def test_no_shape_is_false():
    hidden = edited({"match": "down", "hide": True}, {"match": "MLP", "show": "closed"})
    assert "128]" not in words(hidden)
    group = {"name": "Both", "match": ["stem", "linear"], "show": "closed"}

    def two(x):
        return hk.Linear(3, name="stem")(x), hk.Linear(5)(x)

    diagram = modelviz.trace(two, modelviz.spec("f32[2,4]"))
    assert not titled(edited(group=[group], diagram=diagram), "Both").shape


def test_groups_nest_but_do_not_overlap():
    inner = {"name": "Inner", "match": ["query", "key"]}
    outer = edited(group=[inner, {"name": "Outer", "match": ["Inner", "value"]}])
    assert titled(outer, "Inner") in titled(outer, "Outer").items
    with pytest.raises(ModelvizError, match=r"group 2: .*key' is in the group 'Inner' already"):
        edited(group=[inner, {"name": "Other", "match": ["key", "value"]}])


def test_a_group_reaches_across_modules():
    diagram = edited(group=[{"name": "Head", "match": ["final", "head"]}])
    assert [box.title for box in titled(diagram, "Head").boxes()] == ["final", "head"]
    closed = edited(group=[{"name": "Head", "match": ["final", "head"], "show": "closed"}])
    assert isinstance(titled(closed, "Head"), Box) and ("Head", "logits") in lines(closed)


def test_a_group_is_made_in_each_copy_and_takes_in_the_ops_between():
    diagram = edited(group=[{"name": "FFN", "match": ["up", "down"]}])
    assert [box.title for box in titled(diagram, "FFN").boxes()] == ["up", "GELU", "down"]
    assert folds(diagram) == [8]


def test_a_group_of_branches_need_not_have_run_in_a_row():
    diagram = edited(group=[{"name": "Adapted", "match": ["query", "value"]}])
    assert [box.title for box in titled(diagram, "Adapted").boxes()] == ["query", "value"]


@pytest.mark.parametrize(
    "match, between", [(["embed", "head"], "body"), (["attn", "up"], "body/block_./norm2")]
)
def test_a_group_that_makes_a_cycle_is_refused(match, between):
    with pytest.raises(ModelvizError, match=f"edits, group 1: '{between}' lies between"):
        edited(group=[{"name": "Bad", "match": match}])


def test_what_matches_nothing_is_an_error_at_once_but_not_what_another_view_shows():
    with pytest.raises(ModelvizError, match=r"edit 2: 'atn' matches nothing. Did you mean 'attn'"):
        plain().view(edits={"edit": [{"match": "up"}, {"match": ["down", "atn"]}]})
    both = {"match": "head", "name": "Out"}, {"match": "attn/attention", "name": "Core"}
    assert "Core" in words(edited(*both, focus="attn"))
    assert "Out" in words(edited(*both, ops=True))
    with pytest.raises(ModelvizError, match="everything is hidden"):
        edited({"match": ["*", "tokens", "logits"], "hide": True})


def test_the_switches():
    def said(**options):
        return words(plain().view(**options))

    count = r"\d(k|M)\b|param"
    assert re.search(count, said()) and not re.search(count, said(params=False))
    assert "[2, 16" in said() and "[" not in said(shapes=False)
    assert "MultiHeadAttention" in said() and "MultiHeadAttention" not in said(classes=False)
    assert said().startswith("net\n") and not re.search("^net$|parameters", said(title=False), re.M)
    assert {"normalization", "sum"} <= {*said(legend=True).splitlines()} - {*said().splitlines()}
    assert not list(misdrawn(plain().view(legend=True, page="column", color_by="params")))


def starter_matches(diagram):
    text = diagram.to_bytes("toml").decode()
    assert tomllib.loads(text) == {}
    entries = tomllib.loads(re.sub(r"^# (?=\[\[edit|match =)", "", text, flags=re.M))["edit"]
    return [entry["match"] for entry in entries]


@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_each_entry_of_a_starter_renames_something_that_the_figure_shows(seed):
    diagram = random_model(seed)
    matches = starter_matches(diagram)
    assert len(matches) > 5
    for match in matches:
        renamed = diagram.view(edits={"edit": {"match": match, "name": "Ours"}}, page="none")
        assert any("Ours" in label for label in labels(renamed)), match


@pytest.mark.parametrize("seed", [*range(40), 72, 142, 157])
def test_random_edits_leave_a_figure_true(seed):
    rng = random.Random(seed)
    diagram = random_model(seed) if seed % 2 else modelviz.Diagram(random_graph(seed))
    paths = [part.path for part in diagram._model.simple.walk() if part.path]
    boxes = [match for match in starter_matches(diagram) if not str(match).startswith("port/")]
    matches = boxes + rng.sample(paths, min(len(paths), 6))
    changes = [{"hide": True}] * 3 + [{"name": "Ours"}, {"highlight": True}, {"note": "n"}]
    changes += [{"show": how} for how in ("closed", "inline", "panel")]
    names = [match for match in matches if isinstance(match, str)]
    edits, groups = [], []
    for _ in range(4):
        start = rng.randrange(len(names))
        group = {"name": "G", "match": names[start : start + 2], **rng.choice(changes[3:])}
        try:
            diagram.view(edits={"group": [*groups, group]})
            groups.append(group)
        except ModelvizError as error:
            assert re.search("lies (between|within)|matches nothing|in the group", str(error))
        edits.append({"match": rng.choice(matches), **rng.choice(changes)})
    for entries in ({"edit": edits}, {"group": groups}):
        figure = diagram.view(edits=entries)
        try:
            assert not list(untruths(figure)), entries
        except ModelvizError as error:
            assert "panels, and the limit is" in str(error)
            continue
        assert figure.to_svg()
