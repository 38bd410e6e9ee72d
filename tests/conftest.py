import pytest


@pytest.fixture(autouse=True, scope="session")
def cache_of_the_tests(tmp_path_factory):
    """Keeps the tests out of the user's cache of traces."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODELVIZ_CACHE", str(tmp_path_factory.mktemp("traces")))
        yield
