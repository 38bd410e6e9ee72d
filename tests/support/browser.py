"""Headless Chromium, on local files. A page that logs anything or asks the network fails."""

import shutil
from contextlib import contextmanager

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no `chromium` on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[*QUIET, "--disable-gpu"]
        )
        yield browser
        browser.close()


@contextmanager
def visit(browser, file, address="", size=(1400, 900), **options):
    context = browser.new_context(viewport={"width": size[0], "height": size[1]}, **options)
    page, problems = context.new_page(), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    local = (file.as_uri(), "data:", "blob:")
    page.on("request", lambda asked: asked.url.startswith(local) or problems.append(asked.url))
    try:
        page.goto(file.as_uri() + address)
        yield page
    finally:
        context.close()
        assert not problems, problems
