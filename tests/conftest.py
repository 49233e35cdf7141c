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
