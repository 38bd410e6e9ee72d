"""A notebook, opened in a real JupyterLab: as anyone else's notebook, and as one's own."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from browser import chromium

pytest.importorskip("jupyterlab")
nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

CELLS = [
    """
import haiku as hk, modelviz
old, new = (
    modelviz.trace(lambda x: hk.nets.MLP([width, 3])(x), modelviz.spec("f32[2,4]"))
    for width in (8, 16)
)
new""",
    "modelviz.diff(old, new)",
    "new.explore()",
]
SETTINGS = [
    "--ip=127.0.0.1",
    "--no-browser",
    "--allow-root",
    "--LabApp.news_url=",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Opens one of two copies of a notebook that was run elsewhere. Only `own` is trusted."""
    home = tmp_path_factory.mktemp("lab")
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS)])
    nbclient.NotebookClient(notebook, timeout=300).execute()
    nbformat.write(notebook, home / "theirs.ipynb")
    notebook.metadata["title"] = "Trust goes by content."
    nbformat.write(notebook, home / "own.ipynb")
    folders = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    there = {"cwd": home, "env": os.environ | folders}
    trust = "from nbformat.sign import TrustNotebookApp; TrustNotebookApp.launch_instance()"
    subprocess.run([sys.executable, "-c", trust, "own.ipynb"], check=True, **there)
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", "--port=0", *SETTINGS], **there)
    try:
        address = address_of(server, home / "RUNTIME")
        with chromium() as browser:

            @contextmanager
            def outputs(name):
                with browser.new_context(viewport={"width": 1200, "height": 2600}) as context:
                    page = context.new_page()
                    page.set_default_timeout(120_000)
                    page.goto(f"{address['url']}doc/tree/{name}.ipynb?token={address['token']}")
                    found = page.locator(".jp-OutputArea-output:visible")
                    found.nth(len(CELLS) - 1).wait_for()
                    yield found.all()

            yield outputs
    finally:
        server.terminate()
        server.wait()


def address_of(server, runtime):
    while server.poll() is None:
        for file in runtime.glob("jpserver-*-open.html"):  # It is written after the JSON.
            return json.loads(Path(str(file).replace("-open.html", ".json")).read_bytes())
        time.sleep(0.1)
    raise AssertionError("JupyterLab did not start.")


def width_of_picture(output):
    return output.locator("img:visible").evaluate("img => img.decode().then(() => img.width)")


def test_an_untrusted_notebook_shows_a_picture_of_each(lab):
    with lab("theirs") as outputs:
        assert [width_of_picture(output) > 100 for output in outputs] == [True] * len(CELLS)
        assert outputs[-1].locator("iframe").count() == 0
        assert "Trust this notebook" in outputs[-1].inner_text()


def test_a_trusted_notebook_shows_the_explorer_instead(lab):
    with lab("own") as (diagram, _, explorer):
        assert width_of_picture(diagram) > 100
        frame = explorer.locator("iframe").content_frame
        frame.locator("#sheet").get_by_text("linear_1", exact=True).click()
        assert frame.locator("#crumbs button").last.inner_text() == "linear_1"
        assert explorer.locator("img:visible").count() == 0
