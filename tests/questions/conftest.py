import pytest

from support.stories import Master


@pytest.fixture
def master(fresh_url):
    """For rules that live in the core, one backend will do; test_model.py covers them all."""
    return Master(fresh_url("file"))
