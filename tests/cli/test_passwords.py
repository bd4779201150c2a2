"""A password that was not escaped is cut up by the URL's parser. No piece may be shown."""

import ctypes
import json
import logging

import pytest
from support.command import jobcache
from support.daemon import free_port
from support.inside import Files, searchable
from support.stories import a_return

import jobcache as library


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


def test_a_token_in_a_mirrors_url_is_shown_nowhere_and_mirrors_stay_apart(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    host = f"http://127.0.0.1:{free_port()}"
    mirrors = [f"{host}/hooks/hunter2-one", f"{host}/hooks/hunter2-two?key=hunter2-three"]
    settings = {"cachedir": str(tmp_path), "jobcache.mirrors": mirrors}
    (tmp_path / "master").write_text(json.dumps(settings))
    with library.Cache.from_config(settings) as cache:
        cache.save_return(a_return("job", "a"))
        spools = [spool for spool in cache.stats()["spools"] if spool["mirror"]]
    assert [spool["store"] for spool in spools] == [host, f"{host} #2"]
    assert spools[0]["facts"] == spools[1]["facts"] > 0

    said = caplog.text
    for words in ["stats", "stats --out=prometheus", "doctor", "drain", "export"]:
        done = jobcache("-c", tmp_path, *words.split())
        said += done.stdout + done.stderr
    assert f'store="{host} #2"' in said and "hunter2" not in said
    assert b"hunter2" not in searchable(Files(tmp_path / "jobcache-spool"))

    # The folders have the names that release 1 gave them.
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    names = {f"mirror-{xxh3(url.encode(), len(url)):016x}" for url in mirrors}
    assert {path.name for path in tmp_path.glob("jobcache-spool/mirror-*")} == names


@pytest.mark.parametrize(
    "mirrors", [["nosuch://u:hunter2/x@host/"], ["Odd://h/hunter2"], ["h/hunter2"], "h/hunter2"]
)
def test_a_wrong_mirror_is_named_without_its_token(tmp_path, mirrors):
    (tmp_path / "master").write_text(json.dumps({"jobcache.mirrors": mirrors}))
    done = jobcache("-c", tmp_path, "salt-config", "--check")
    assert done.returncode == 2 and "mirror" in done.stderr and "hunter2" not in done.stderr
