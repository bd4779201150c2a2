"""The manual is true, and the command, Python and C give the same rows."""

import re
import time

import pytest

import jobcache
from support.c_api import ask_in_c
from support.command import run
from support.paths import COMMAND, ROOT
from support.stories import Master, objects, state


def page(name):
    return (ROOT / "docs" / name).read_text()


def fields(table):
    """The names in the first column of the table that has this heading."""
    rows = page("json.md").partition(f"\n| {table} |")[2].partition("\n\n")[0].splitlines()[2:]
    return {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])}


@pytest.fixture
def master(fresh_url):
    master = Master(fresh_url("file"), now=time.time() - 86400)
    master.run("old", {"stale": state("x")}, "state.highstate")
    master.now += 86000
    master.run("good", dict.fromkeys(["web01", "web02", "web03"], state("x")), "state.apply")
    master.publish("bad", ["web01", "web02"], "state.apply")
    master.answer("bad", "web01", state("fine") | state("nginx", False, comment="no unit"), 2)
    return master


@pytest.mark.parametrize(
    "words, question, arguments, tables",
    [
        ("status bad", "status", {"jids": "bad"}, ["field", "*status*"]),
        ("wait good", "wait", {"jids": "good"}, ["field", "*status*"]),
        ("jobs", "jobs", {}, ["field", "*listed job*"]),
        ("active", "active", {}, ["field", "*active job*"]),
        ("show bad", "returns", {"jid": "bad"}, ["*return*"]),
        ("latest", "latest", {}, ["*return*"]),
        ("summary bad", "summary", {"jid": "bad"}, ["*group*"]),
    ],
)
def test_every_door_gives_the_documented_rows(master, words, question, arguments, tables):
    in_c = []
    assert ask_in_c({"jobcache.url": master.url}, question, in_c.append, **arguments) == 0
    in_python = jobcache.Cache(master.url).ask(question, **arguments)
    printed = objects(master.command(*words.split(), "--out=json").stdout)
    documented = set().union(*map(fields, tables))
    if question == "latest":
        documented ^= {"return", "age"}
    assert printed and all(set(row) == documented for row in printed)

    def steady(rows):
        return [row | {"age": 0} for row in rows if row.get("type") != "progress"]

    assert steady(printed) == steady(in_python) == steady(in_c)


def test_stats_has_the_documented_keys(master):
    assert set(master.cache.stats()) == fields("`stats`")


def test_minions_has_the_documented_keys(master):
    assert set(master.cache.minions()[0]) == fields("`minions`")


def test_every_link_of_the_manual_leads_to_a_file_and_a_heading():
    def prose(path):
        return re.sub("```.*?```", "", path.read_text(), flags=re.S)

    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(path)):
            target = path.parent / name if name else path
            assert target.exists(), (path.name, name)
            titles = re.findall("^#+ (.*)", prose(target).lower(), re.M) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert anchor in anchors, (path.name, name, anchor)


def recipe(master, number, folder, salt=""):
    """Runs a script of recipes.md, where `salt` prints that text."""
    script = re.findall(r"```sh\n(.*?)```", page("recipes.md"), re.S)[number]
    script = f"salt() {{ echo '{salt}'; }}\n{script}".replace("10m", "0.1")
    env = {"JOBCACHE_URL": master.url, "PATH": f"{COMMAND.parent}:/usr/bin:/bin"}
    return run("sh", "-c", script, env=env, cwd=folder, timeout=100)


def test_the_deploy_gate_passes_only_a_job_that_all_minions_finished_well(master, tmp_path):
    def gate(jid):
        return recipe(master, 0, tmp_path, f"\nExecuted command with job ID: {jid}")

    assert gate("good").returncode == 0
    assert gate("bad").returncode == 3
    master.answer("bad", "web02", state("x"))
    done = gate("bad")
    assert done.returncode == 1 and "no unit" in done.stdout


def test_the_batch_recipe_judges_the_slices_against_the_inventory(master, tmp_path):
    (tmp_path / "inventory.txt").write_text("web01\nweb02\n")
    assert recipe(master, 1, tmp_path).returncode != 0
    master.now = time.time() + 3600
    master.run("slice1", {"web01": state("x")}, "state.apply")
    done = recipe(master, 1, tmp_path)
    assert done.returncode == 3 and re.search("missing +1  web02", done.stdout)
    master.run("slice2", {"web02": state("x")}, "state.apply")
    assert recipe(master, 1, tmp_path).returncode == 0


def test_the_nightly_report_names_failing_and_stale_minions_and_is_otherwise_silent(
    master, tmp_path
):
    master.run("top", {"web01": {"base": ["web"]}}, "state.show_top")
    master.run("single", {"web01": state("x")}, "state.apply", arg=["motd"])
    assert master.command("expire", "--keep", "1s").returncode == 0  # It must not need the jobs.
    report = recipe(master, 2, tmp_path).stdout
    assert "nginx fails on web01: no unit" in report and "fine" not in report
    assert "stale: no highstate since 20" in report and "web02" not in report
    master.run("mended", dict.fromkeys(["web01", "stale"], state("x")), "state.apply")
    done = recipe(master, 2, tmp_path)
    assert (done.stdout, done.stderr) == ("", "")


def test_the_recommended_rules_expire_probes_and_keep_pings(master, tmp_path):
    (config,) = re.findall(r"```yaml\n(.*?)```", page("retention.md"), re.S)
    (tmp_path / "master").write_text(f"{config}  url: {master.url}\n")
    master.now -= 25 * 3600
    master.run("ping", {"a": True})  # It may have opened a batch.
    master.run("probe", {"a": {}}, "saltutil.find_job")
    done = run(COMMAND, "-c", tmp_path, "expire", "--dry-run", "--out=json")
    assert [row["jid"] for row in objects(done.stdout)[:-1]] == ["probe"] and not done.stderr
