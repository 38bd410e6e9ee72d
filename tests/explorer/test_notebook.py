"""Notebooks, run in a real kernel; and their outputs, shown in a real browser."""

import base64
import re
from pathlib import Path

import pytest
from browser import chromium, visit

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

TOUR = Path(__file__).parents[2] / "examples" / "tour.ipynb"
WIDE = 'diagram.view(direction="LR", theme="dark")'


def values(notebook):
    """What each cell shows, by its last line."""
    cells = [cell for cell in notebook.cells if cell.get("outputs")]
    return {cell.source.splitlines()[-1]: cell.outputs[-1].data for cell in cells}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    notebook = nbformat.read(TOUR, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(WIDE))
    notebook.cells.append(nbformat.v4.new_code_cell("gated"))
    folder = {"metadata": {"path": str(tmp_path_factory.mktemp("kernel"))}}
    return nbclient.NotebookClient(notebook, timeout=300, resources=folder).execute()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_the_tour_runs_and_shows_only_values(ran):
    assert {out.output_type for cell in ran.cells for out in cell.get("outputs", ())} == {
        "execute_result"
    }
    shown = values(ran)
    assert "×6" in shown["diagram"]["image/svg+xml"]
    assert "✗" in shown["partial"]["image/svg+xml"]
    assert "<table" in shown["diagram.summary()"]["text/html"]
    assert "block_0/gate" in shown["modelviz.diff(diagram, gated)"]["text/html"]
    for name in ("diagram", "gated.explore()"):
        assert re.fullmatch(r"<\w+ 'classifier': [\d.]+M parameters.*>", shown[name]["text/plain"])


def test_a_redefined_model_is_traced_afresh(ran):
    before, after = (values(ran)[name]["image/svg+xml"] for name in ("diagram", "gated"))
    assert "gelu" in before.lower() and "gate" not in before
    assert "gate" in after and "gelu" not in after.lower()


def test_source_lines_name_the_cell(ran):
    assert "In[1]:15" in values(ran)["diagram"]["image/svg+xml"]


def test_the_stored_tour_has_its_outputs_and_no_local_path(ran):
    stored = values(nbformat.read(TOUR, as_version=4))
    assert stored.keys() == values(ran).keys() - {WIDE, "gated"}
    assert not re.search(r"/(tmp|home|root|opt|work|Users)/|site-packages", TOUR.read_text("utf-8"))


def page_of(shown, background, as_images):
    """Viewers put an SVG either in the page or in an image."""
    parts = []
    for data in shown:
        if "text/html" in data:
            parts.append(data["text/html"])
        elif as_images:
            encoded = base64.b64encode(data["image/svg+xml"].encode()).decode()
            parts.append(f'<img style="max-width:100%" src="data:image/svg+xml;base64,{encoded}">')
        else:
            parts.append(data["image/svg+xml"])
    cells = "".join(f"<div class='cell' style='width:500px'>{part}</div>" for part in parts)
    ink = "white" if background == "black" else "black"
    style = f"background:{background};color:{ink}"
    return f"<!doctype html><meta charset=utf-8><body style='{style}'>{cells}"


@pytest.mark.parametrize("as_images", [False, True])
def test_values_fit_their_cells_without_scripts(ran, browser, tmp_path, as_images):
    shown = [data for name, data in values(ran).items() if "explore" not in name]
    assert not any("<script" in text for data in shown for text in data.values())
    (file := tmp_path / "cells.html").write_text(page_of(shown, "black", as_images), "utf-8")
    with visit(browser, file, java_script_enabled=False) as page:
        pictures = [found.bounding_box() for found in page.locator(".cell > :is(svg, img)").all()]
        assert len(pictures) == len(shown) - 1  # All but the summary.
        assert all(100 < size["width"] <= 500 and size["height"] > 10 for size in pictures)


def test_pictures_on_one_page_keep_their_own_backgrounds(ran, browser, tmp_path):
    shown = [values(ran)[name] for name in ("diagram", WIDE, "gated")]
    (file := tmp_path / "cells.html").write_text(page_of(shown, "black", False), "utf-8")
    with visit(browser, file) as page:
        fills = "all => all.map((one) => getComputedStyle(one).fill)"
        light, dark, again = page.locator(".graph > rect").evaluate_all(fills)
        assert light == again == "rgb(255, 255, 255)" != dark
        ids = page.locator("[id]").evaluate_all("all => all.map((one) => one.id)")
        assert len(ids) == len(set(ids))


def test_two_explorers_leave_each_other_and_the_history_alone(ran, browser, tmp_path):
    shown = [values(ran)["gated.explore()"]] * 2
    (file := tmp_path / "cells.html").write_text(page_of(shown, "white", False), "utf-8")
    with visit(browser, file, size=(900, 1500)) as page:
        first, second = (page.locator("iframe").nth(index).content_frame for index in (0, 1))
        visits = page.evaluate("history.length")
        first.locator("#sheet").get_by_text("gate", exact=True).first.click()
        assert first.locator("#crumbs button").last.inner_text() == "gate"
        assert second.locator("#crumbs button").last.inner_text() == "classifier"
        with page.expect_download() as download:
            first.get_by_label("Download").click()
        assert download.value.suggested_filename == "block_0_gate.svg"
        first.get_by_label("Back").click()
        assert first.locator("#crumbs button").last.inner_text() == "classifier"
        assert page.evaluate("history.length") == visits and page.url == file.as_uri()
