"""What a store remembers of minions outlives their jobs, so moves and repairs must keep it."""

import pytest
from support.command import jobcache
from support.moving import export_of, import_into, master_config, records_of
from support.stories import Master, state

import jobcache as library

MINION_RECORD = 17


def fill(url):
    """`gone` fails in a job that has expired, and `here` in one that has not."""
    master = Master(url, step=3600)
    for minion in ("gone", "here"):
        run = state("x", False, comment=f"needle-of-{minion} hunter2")
        master.run(minion, {minion: run}, "state.apply")
    master.cache.ask("follow")
    assert master.cache.expire(keep=1800)[-1]["jobs"] == 1
    master.cache.close()


def failing(url):
    with library.Cache(url) as cache:
        rows = cache.minions(failed=True)
        return [row["minion"] for row in rows], rows.exit_status


@pytest.mark.parametrize("way", ["import", "export"])
def test_a_move_takes_minions_records_and_leaves_the_stores_own_notes(fresh_url, tmp_path, way):
    fill(source := fresh_url("file"))
    assert {x["number"] for x in records_of(source) if x["kind"] == "opaque"} == {MINION_RECORD}
    assert "opaque" not in export_of(source, "--since", "2020-01-01")
    (tmp_path / "lines").write_text(export_of(source))
    url = fresh_url("sqlite")
    config = master_config(tmp_path, url, **{"jobcache.redact_text": ["hunter2"]})
    import_into(config, source if way == "import" else tmp_path / "lines")
    assert failing(url)[0] == ["gone", "here"]
    said = jobcache("--url", url, "--out=json", "states", "--failing").stdout
    assert "gone" in said and "hunter2" not in said


@pytest.mark.parametrize("backend", ["file", "sqlite"])
@pytest.mark.parametrize("then", ["repair", "move"])
def test_a_minion_whose_record_is_lost_is_not_taken_for_healthy(fresh_url, tmp_path, backend, then):
    fill(url := f"{backend}://{tmp_path}/store/jobs")
    for file in (tmp_path / "store").rglob("*"):
        if file.is_file():
            data = bytearray(file.read_bytes())
            if (at := data.rfind(b"needle-of-gone")) >= 0:  # The record has its last mention.
                data[at] ^= 1
            file.write_bytes(data)
    done = jobcache("--url", url, "verify")
    assert done.returncode == 1
    if then == "repair":
        assert jobcache("--url", url, "verify", "--repair").returncode == 0
    else:
        import_into(new := fresh_url("file"), url, status=1)
        url = new
    assert failing(url) == (["here"], 3)
    with library.Cache(url) as cache:
        assert [row["minion"] for row in cache.minions()] == ["gone", "here"]
