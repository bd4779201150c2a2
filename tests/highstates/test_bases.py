"""State runs are stored against bases, and a base lives just as long as its returns."""

import ast
import random
import re
import shutil
import subprocess
import sys
import threading

import pytest
from support import highstates
from support.command import jobcache as command
from support.inside import inside, searchable
from support.plugins import altered_file
from support.redis import Redis
from support.stories import state

HOUR = 3600
DAY = 24 * HOUR
A_STATE = b"users-main-dir"  # Of the tree "web". A coded return has it only in its base.


def room_of_a_return(master):
    stats = master.cache.stats()
    return stats["stored_bytes"] / stats["returns"]


def sql(url, statement):
    """In another process: two copies of SQLite in one would undo each other's locks."""
    script = "import sqlite3, sys\nwith sqlite3.connect(sys.argv[1]) as db:"
    script += " print(db.execute(sys.argv[2]).fetchall())"
    words = ["-S", "-c", script, url.removeprefix("sqlite://"), statement]
    return ast.literal_eval(subprocess.check_output([sys.executable, *words], text=True))


def count_of_bases(url):
    return sql(url, "SELECT count(*) FROM facts WHERE kind = 30")[0][0]


def assert_sound(url):
    done = command("--url", url, "verify")
    assert done.returncode == 0, done.stdout + done.stderr


def test_published_and_scheduled_runs_come_back_the_same_from_a_tenth_of_the_room(any_url, fleet):
    master = fleet(any_url)
    master.publish("published", ["web0"], "state.apply")
    for tree in ("web", "apps"):
        for run in range(4):
            master.send(f"{tree}-{run}-{{}}", range(2), run, tree)
    master.send("published", range(4))
    master.assert_holds()
    assert room_of_a_return(master) < 2000
    assert_sound(any_url)


def test_processes_that_store_one_return_each_share_a_base(fresh_url, fleet):
    url, sent = fresh_url("sqlite"), {}
    for number in range(6):
        fleet(url, sent).send("job-{}", [number], tree=("web", "apps")[number % 2])
    assert count_of_bases(url) == 4  # For each tree, that of its first job and a shared one.
    fleet(url, sent).assert_holds()


def test_a_shared_base_fits_although_each_minion_has_some_states_of_its_own(fresh_url, fleet):
    scheduled, published = fleet(fresh_url("file")), fleet(fresh_url("file"))
    published.publish("job", ["web0"], "state.apply")
    rooms = []
    for master, jid in [(scheduled, "job-{}"), (published, "job")]:
        master.send(jid, [0, 3], tree="apps")
        rooms.append(master.room_for(jid, range(6, 36, 3), tree="apps"))
    assert rooms[0] < 1.25 * rooms[1]


def test_a_base_that_no_longer_fits_gives_way_to_a_new_one(fresh_url, fleet):
    master = fleet(fresh_url("sqlite"))
    master.send("old", [0])
    states = master.cache.returns("old")[0]["return"].items()
    rng = random.Random(1)
    renamed = {key.replace("_|-", f"_|-{rng.random()}", 1): one for key, one in states}
    other = {"return": renamed}
    assert master.room_for("poor", [0], **other) > 4000
    for number in range(40):
        master.send(f"new-{number}", [0], success=number + 1, **other)
    assert 3 <= count_of_bases(master.url) <= 6
    assert master.room_for("last", [0], **other) < 2000


def test_a_base_stays_for_a_job_that_a_rule_keeps_and_goes_with_it(url, fleet, shared_server):
    master = fleet(url, rules=[{"outcome": "failed", "keep": "90d"}])
    master.send("good-{}", range(3))
    master.send("failed-{}", [2], run=4)
    master.after(30 * DAY)
    master.assert_holds("failed")
    master.after(61 * DAY)
    store = inside(url, shared_server)
    assert master.stored() == {}
    assert A_STATE not in searchable(store)


def test_a_masters_upkeep_erases_each_days_base_after_that_days_returns(fresh_url, fleet):
    master = fleet(fresh_url("sqlite"))
    for number in range(10):
        master.now += 13 * HOUR
        master.send(f"job-{number}", [0])
        while not master.cache.upkeep()["finished"]:
            pass
        assert count_of_bases(master.url) <= 3
    master.assert_holds("job-8", "job-9")


def test_the_size_cap_leaves_what_stays_readable(fresh_url, fleet):
    master = fleet(fresh_url("sqlite"), max_size="8KB")
    for tree in ("apps", "web"):
        master.now += 60
        master.send(tree + "-{}", range(8), tree=tree)
    master.after(60)
    assert 2 < len(master.stored()) < 8
    master.assert_holds(*(jid for jid, _ in master.stored()))
    assert count_of_bases(master.url) == 1


def test_a_writer_whose_base_a_peer_has_erased_loses_nothing(any_url, fleet):
    writer = fleet(any_url)
    writer.send("before-{}", [0, 1])
    fleet(any_url).after(365 * DAY)
    assert writer.room_for("after-{}", [0]) > 10_000
    assert writer.room_for("after-{}", [1]) < 2000
    writer.assert_holds("after")
    assert_sound(any_url)


def test_writers_beside_a_peer_that_expires_all_it_can_lose_nothing(url, fleet):
    """Each run is kept only while the writer looks at it, so its base is always about to go."""
    done = threading.Event()
    rules = [{"user": "kept", "keep": "forever"}]

    def expire():
        peer = fleet(url, rules=rules)
        while not done.is_set():
            peer.after(365 * DAY)

    writer = fleet(url)
    writer.send("first", [0])
    peer = threading.Thread(target=expire)
    peer.start()
    try:
        for number in range(6):
            writer.now += 2 * DAY
            writer.send(f"brief-{number}", [0])
            done.wait(0.015 * number)
            writer.send(f"kept-{number}", [1], user="kept")
    finally:
        done.set()
        peer.join()
    fleet(url, rules=rules).after(365 * DAY)
    writer.assert_holds("kept")


@pytest.mark.parametrize("kind", ["file", "sqlite"])
def test_a_writer_whose_store_is_restored_from_before_its_base_loses_nothing(kind, fleet, tmp_path):
    url = f"{kind}://{tmp_path}/store/jobs"
    with (first := fleet(url)).cache:
        first.run("ping", {"web0": True})
    shutil.copytree(tmp_path / "store", tmp_path / "backup")
    writer = fleet(url)
    writer.send("lost", [0])
    (tmp_path / "store").rename(tmp_path / "old")
    (tmp_path / "backup").rename(tmp_path / "store")
    writer.send("after-{}", range(3))
    writer.sent["ping", "web0"] = writer.sent.pop(("lost", "web0.dc0.example.com"))
    assert writer.stored().keys() == writer.sent.keys()
    assert_sound(url)


def test_a_repeat_brings_back_a_return_whose_writer_died_before_it_saw_its_base_gone(
    fresh_url, fleet
):
    url, sent = fresh_url("sqlite"), {}
    fleet(url, sent).send("job", [0])
    sql(url, "DELETE FROM facts WHERE kind >= 30")
    sql(url, "DELETE FROM spares")
    assert "has lost its base" in command("--url", url, "verify").stdout
    peer = fleet(url, sent, id="peer")
    peer.now += 5
    peer.send("job", [0])
    peer.assert_holds()
    assert peer.cache.stats()["conflicts"] == 0


# To the first copy, and to the second.
DAMAGE = {
    "text": (
        "UPDATE blobs SET bytes = substr(bytes, 2) WHERE id IN "
        "(SELECT payload FROM facts WHERE kind = 30)",
        "UPDATE spares SET bytes = CAST(substr(bytes, 1, length(bytes) - 1) || '?' AS BLOB)",
    ),
    "summaries": (
        "UPDATE facts SET summary = x'0000000000' WHERE kind >= 30",
        "UPDATE spares SET bytes = substr(bytes, 2)",
    ),
    "rows": ("DELETE FROM facts WHERE kind >= 30", "DELETE FROM spares"),
}


@pytest.mark.parametrize("copy", [0, 1])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_one_copy_of_a_base_costs_no_return_and_is_repaired(
    fresh_url, fleet, damage, copy
):
    master = fleet(url := fresh_url("sqlite"))
    master.send("job", range(3))
    sql(url, DAMAGE[damage][copy])
    master.assert_holds()
    assert command("--url", url, "verify").returncode == 1
    assert "from its other copy" in command("--url", url, "verify", "--repair").stdout
    assert_sound(url)
    for hit in (1 - copy, copy, 1 - copy):
        sql(url, DAMAGE[damage][hit])
        master.now += HOUR
        master.cache.upkeep()
    master.assert_holds()
    assert_sound(url)


def test_upkeep_closes_a_base_without_a_sound_copy_so_that_later_returns_are_readable(
    fresh_url, fleet, caplog
):
    writer = fleet(url := fresh_url("sqlite"))
    writer.send("job", [0])
    for statement in DAMAGE["text"]:
        sql(url, statement)
    fleet(url).cache.upkeep()
    assert "has no sound copy" in caplog.text
    writer.send("job", [1, 2])
    assert len(fleet(url).cache.returns("job")) == 2


def test_a_writer_that_has_read_a_base_restores_its_copies_before_it_uses_it(fresh_url, fleet):
    url, sent = fresh_url("sqlite"), {}
    fleet(url, sent).send("job", [0])
    writer = fleet(url, sent)
    writer.cache.returns("job")
    for statement in DAMAGE["text"]:
        sql(url, statement)
    writer.send("job", [1])
    writer.assert_holds()
    assert_sound(url)


def test_a_plugin_without_spares_keeps_both_copies_as_notes(fleet, tmp_path):
    altered_file(tmp_path / "nospare.so", "table.put_spare = 0, table.read_spares = 0")
    master = fleet(f"nospare://{tmp_path}/jobs", plugin_dirs=[str(tmp_path)])
    assert master.room_for("job", range(3)) < 3 * 2000
    (log,) = (tmp_path / "jobs").glob("*.log")
    held = log.read_bytes()
    at = re.search(rb"base \w+/0", held).end() + 500  # Within the first copy's text.
    log.write_bytes(held[:at] + bytes(8) + held[at + 8:])
    reader = fleet(master.url, plugin_dirs=[str(tmp_path)])
    assert len(reader.cache.returns("job")) == 3 and not list(tmp_path.rglob("*.spare"))


def test_a_base_keeps_no_name_of_a_state_that_only_one_job_had(url, fleet, shared_server):
    master = fleet(url)
    states = highstates.highstate("web", 0, 1)["return"]
    master.send("first", [0], **{"return": states | state("only-once", comment="said once")})
    assert b"only-once" in searchable(inside(url, shared_server))
    master.now += 20 * HOUR
    assert master.room_for("later-{}", range(3)) < 3 * 2000
    master.after(5 * HOUR)
    master.assert_holds("later")
    held = searchable(inside(url, shared_server))
    assert A_STATE in held and b"only-once" not in held and b"said once" not in held


def test_a_flipped_byte_anywhere_in_a_file_store_costs_one_return_at_most(fleet, tmp_path):
    master = fleet(f"file://{tmp_path}/jobs")
    master.send("job-{}", range(3))
    (log,) = (tmp_path / "jobs").glob("*.log")
    sound = log.read_bytes()
    for at in range(10, len(sound), len(sound) // 16):
        log.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1:])
        exported = command("--url", master.url, "export").stdout
        assert exported.count("deploy-stamp_|-") >= 2, at


def test_repairing_one_return_keeps_the_others_of_its_job(fresh_url, fleet):
    master = fleet(url := fresh_url("sqlite"))
    master.send("job", range(3))
    sql(url, "UPDATE facts SET time = time - 1 WHERE CAST(key AS TEXT) LIKE 'web0%'")
    command("--url", url, "verify", "--repair")
    del master.sent["job", "web0.dc0.example.com"]
    master.after(HOUR)
    master.assert_holds()
    assert_sound(url)


def test_an_export_holds_whole_returns_which_an_import_codes_again(fresh_url, fleet, tmp_path):
    master = fleet(fresh_url("file"))
    master.send("old-{}", range(3))
    master.now += 400 * DAY
    master.send("new-{}", range(3))
    (lines := tmp_path / "jobs.jsonl").write_text(command("--url", master.url, "export").stdout)
    assert lines.read_text().count(A_STATE.decode() + "_|-") == 6
    for source in (lines, master.url):
        copy = fleet(fresh_url("sqlite"), master.sent, now=master.now)
        for _ in range(2):
            assert command("--url", copy.url, "import", source).returncode == 0
        copy.assert_holds()
        assert room_of_a_return(copy) < 2000
        copy.after(HOUR)
        copy.assert_holds("new")
        assert count_of_bases(copy.url) == 2


def test_a_mirror_holds_whole_returns(fresh_url, fleet, tmp_path):
    mirror = fresh_url("sqlite")
    master = fleet(fresh_url("file"), mirrors=[mirror], cachedir=str(tmp_path))
    master.send("job-{}", range(3))
    master.cache.drain()
    exports = [command("--url", each, "export").stdout for each in (master.url, mirror)]
    assert exports[0] == exports[1]
    assert room_of_a_return(master) < 2000 < room_of_a_return(fleet(mirror)) < 15_000
    assert count_of_bases(mirror) == 0


def test_a_job_with_nocache_leaves_no_base(fresh_url, fleet):
    master = fleet(fresh_url("sqlite"))
    master.cache.set_nocache("job")
    master.send("job", [0])
    assert count_of_bases(master.url) == 0


def test_what_a_run_changed_goes_with_its_job_and_not_its_base(fresh_url, fleet, shared_server):
    master = fleet(url := fresh_url("sqlite"))
    master.send("first", [0], run=0, fun_args=["pillar-secret"])
    master.now += 20 * HOUR
    master.send("second", [1], run=0)
    master.after(5 * HOUR)
    master.assert_holds("second")
    held = searchable(inside(url, shared_server))
    assert A_STATE in held
    assert b"pillar-secret" not in held and b"New file" not in held


def test_a_spool_holds_whole_compressed_returns_which_draining_codes(fleet, tmp_path):
    with Redis() as server:
        server.command("CONFIG", "SET", "maxmemory", 1)
        master = fleet(server.url, cachedir=str(tmp_path / "cache"))
        master.send("job-{}", range(4))
        (spool,) = master.cache.stats()["spools"]
        assert 4 * 10_000 < spool["bytes"] < 4 * 15_000
        server.command("CONFIG", "SET", "maxmemory", 0)
        while not master.cache.drain()["finished"]:
            pass
        master.assert_holds()
        assert room_of_a_return(master) < 2000


def test_a_base_outlives_a_lost_index_that_hides_its_returns(shared_server, fleet, tmp_path):
    server = shared_server("redis")
    master = fleet(server.fresh_url(), keep_jobs_seconds=0)
    master.send("job-{}", range(3))
    for key in server.command("KEYS", f"{master.url.partition('=')[2]}:*:starts:0"):
        server.command("DEL", key)
    assert master.stored() == {}
    master.after(2 * DAY)
    command("--url", master.url, "verify", "--repair", cwd=tmp_path)
    master.assert_holds()
