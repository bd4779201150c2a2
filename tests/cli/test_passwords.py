"""A password that was not escaped is cut up by the URL's parser. No piece may be shown."""

import pytest
from support.command import jobcache


@pytest.mark.parametrize(
    "password",
    ["hunterpassword=x", "a@hunter/password=x", "a?hunter=b&hunter2", "a?hunte%72", "unt?hunter"],
)
def test_no_piece_of_an_unescaped_password_is_shown(password):
    done = jobcache("--url", f"redis://salt:{password}@/1?misspelt=1", "jobs")
    assert done.returncode == 2
    assert "***" in done.stderr
    assert "hun" not in done.stderr and "h***er" not in done.stderr


def test_a_redis_password_without_a_colon_is_not_shown():
    done = jobcache("--url", "redis://hunter2@/1?misspelt=1", "jobs")
    assert done.returncode == 2
    assert "redis://***@" in done.stderr and "hunter2" not in done.stderr
