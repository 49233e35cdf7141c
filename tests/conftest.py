import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker():
    from support import kafka
    from support.paths import unavailable

    if not kafka.installable():
        unavailable(kafka.NEEDS)
    with kafka.running_broker() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    from support.browser import running_browser

    with running_browser() as running:
        yield running


@pytest.fixture
def page(browser):
    from support.browser import open_page

    with open_page(browser) as opened:
        yield opened


@pytest.fixture(scope="session")
def kube():
    from support.kubernetes import running_cluster

    with running_cluster() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    from support import postgres
    from support.paths import unavailable

    if not postgres.installable():
        unavailable(postgres.NEEDS)
    with postgres.running_postgres() as running:
        yield running
