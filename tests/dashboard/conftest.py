import pytest

from tests.dashboard.browser import chromium, opened
from tests.dashboard.stores import fill
from tests.support.processes import serving


# Playwright keeps an event loop running, which must not outlive this file's tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    fill(folder)
    with serving(folder) as server:
        yield server


@pytest.fixture
def tab(browser, filled):
    with opened(browser, filled.url) as tab:
        yield tab
    assert "Traceback" not in filled.log
