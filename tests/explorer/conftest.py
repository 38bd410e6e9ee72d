import pytest
from browser import chromium, visit


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    def show(diagram, address="", **options):
        diagram.save(tmp_path / "net.html")
        return visit(browser, tmp_path / "net.html", address, **options)

    return show
