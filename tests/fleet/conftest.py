import time

import pytest

from support.stories import Master


@pytest.fixture
def master(fresh_url):
    """Its clock begins half an hour ago, so that the command finds nothing lapsed."""
    return Master(fresh_url("file"), now=int(time.time()) - 1800)
