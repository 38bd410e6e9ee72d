"""The explorer in Firefox and WebKit. Playwright drives only its own builds of those."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import haiku as hk
import jax
import pytest
from explorer_pictures import CRAWL, faults
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.support.wait import WebDriverWait

import modelviz
from modelviz.render.theme import load_theme


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"there is no `{names[0]}` on PATH")


@contextmanager
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield driver


@contextmanager
def webkit():
    """It has no headless mode, and so gets a screen of its own."""
    path = program("WebKitWebDriver")
    command = [
        program("Xvfb"),
        "-displayfd",
        "1",
        "-nolisten",
        "tcp",
        "-screen",
        "0",
        "1400x900x24",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        try:
            display = {"DISPLAY": f":{screen.stdout.readline().strip()}"}
            service = webdriver.WebKitGTKService(path, env=os.environ | display)
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as driver:
                yield driver
        finally:
            screen.terminate()


class Block(hk.Module):
    def __call__(self, x):
        return x + hk.Linear(8, name="project")(jax.nn.softmax(hk.Linear(32, name="expand")(x)))


def net(x):
    for i in range(3):
        x = Block(name=f"block_{i}")(x)
    return x


@pytest.fixture(scope="module", params=[firefox, webkit])
def driver(request):
    with request.param() as driver:
        driver.set_window_size(1400, 900)
        driver.set_script_timeout(120)
        yield driver


@pytest.fixture
def page(driver, tmp_path):
    modelviz.trace(net, modelviz.spec("f32[2,8]")).save(file := tmp_path / "net.html")
    driver.get(file.as_uri())
    # WebKit's driver may return before the page has loaded.
    WebDriverWait(driver, 30).until(lambda _: driver.current_url.startswith(file.as_uri()))
    find(driver, "#sheet > svg")
    return driver


def find(page, selector):
    return WebDriverWait(page, 30).until(lambda _: page.find_element("css selector", selector))


def arrives_at(page, address):
    return WebDriverWait(page, 30).until(lambda _: page.current_url.endswith(address))


def test_every_picture_is_clear(page):
    addresses = ["#/?ops", "#block_1", "#block_2?ops", "#block_2/expand", "#block_0/softmax"]
    pictures = json.loads(page.execute_script(f"return ({CRAWL})(arguments[0])", addresses))
    assert sorted(pictures) == sorted(addresses)
    assert [fault for picture in pictures.values() for fault in faults(picture)] == []


def test_search_keys_clicks_and_history(page):
    ActionChains(page).send_keys("/", "block_1 softmax", Keys.ENTER).perform()
    assert find(page, "#sheet .selected:focus").get_attribute("aria-label") == "softmax"
    ActionChains(page).send_keys("]").perform()
    assert arrives_at(page, "#block_2")
    find(page, "#scheme").click()
    where = "return arguments[0].getBoundingClientRect().toJSON()"
    rect = page.execute_script(where, find(page, '#sheet [aria-label^="expand"]'))
    mouse = ActionBuilder(page)  # WebKit's driver clicks on no element of an SVG, only on a point.
    mouse.pointer_action.move_to_location(int(rect["x"] + 20), int(rect["y"] + 10)).click()
    mouse.perform()
    assert arrives_at(page, "#block_2/expand?theme=dark")
    page.back()
    page.refresh()
    fill = find(page, '#sheet [aria-label^="expand"] > rect').get_attribute("fill")
    assert fill == load_theme("dark").colors["linear.fill"]


def test_a_key_that_is_held_down_outlasts_the_limit_on_history(page):
    page.execute_script("location.hash = 'block_0'")
    find(page, "#next:enabled")
    press = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    page.execute_script(f"for (const key of ']['.repeat(55) + ']]') {press}")
    assert find(page, "#count").text == "3 of 3"
