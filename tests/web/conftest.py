import pytest

from fixtures.needs import needs
from fixtures.page import PageServer


@pytest.fixture
def server(world):
    with PageServer(world) as server:
        yield server


@pytest.fixture(scope="module")  # no longer, as Playwright keeps an event loop running in this thread
def browser():
    needs("chromium")
    from fixtures.browser import axe_source, chromium

    axe_source()  # now, since the `lead` fixture replaces the environment that says where it is
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    from fixtures.browser import Visitor

    visitors = []

    def visit(server, size="desk"):
        visitors.append(Visitor(browser, server, size))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.context.close()
