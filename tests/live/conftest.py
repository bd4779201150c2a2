import pytest
from support.salt_site import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site
