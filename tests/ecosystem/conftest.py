from contextlib import closing

import pytest

from harness.drivers import Driver


@pytest.fixture
def driver():
    with closing(Driver("librdkafka")) as started:
        yield started
