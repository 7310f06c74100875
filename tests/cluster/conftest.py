import pytest

from tests.cluster.hosts import two_hosts


@pytest.fixture
def hosts(tmp_path):
    with two_hosts(tmp_path) as pair:
        yield pair
