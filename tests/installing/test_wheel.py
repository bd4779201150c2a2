"""The wheel, made from the present build. JOBCACHE_TEST_PYTHONS names more Pythons to try it in."""

import email
import os
import sys
import zipfile

import pytest
import yaml
from support import installing
from support.command import output_of, run
from support.paths import BUILD, ROOT

PYTHONS = [sys.executable, *os.environ.get("JOBCACHE_TEST_PYTHONS", "").split()]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of(
        *(sys.executable, *installing.PIP, "wheel", "--no-index", "--no-deps", "-w", folder),
        *("--config-settings", f"build-dir={BUILD}", ROOT),
    )
    (path,) = folder.glob("saltext_jobcache-*-py3-none-linux_*.whl")
    return path


@pytest.mark.parametrize("base", PYTHONS)
def test_the_wheel_is_all_that_a_clean_environment_needs(base, wheel, fresh_url, tmp_path):
    python = installing.make_environment(tmp_path, base)
    installing.pip_install(python, wheel)
    command = tmp_path / "bin/jobcache"
    for kind in ("file", "sqlite", "postgres", "redis"):
        installing.assert_stores_and_reads(python, command, fresh_url(kind), tmp_path)

    (package,) = tmp_path.glob("lib/python*/site-packages/jobcache")
    settings = yaml.safe_load(output_of(command, "salt-config"))
    assert settings["returner_dirs"] == [f"{package}/saltext/returners"]
    (tmp_path / "master").write_text(yaml.safe_dump(settings))
    assert "an upgrade of Salt can drop it" in run(command, "-c", tmp_path, "doctor").stdout
    for path in [package / "bin/jobcache", *package.rglob("*.so")]:
        assert "libstdc++" not in output_of("readelf", "--dynamic", path), path


def test_the_wheel_describes_itself_as_a_salt_extension(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        about = email.message_from_string(archive.read(name).decode())
    assert "salt-extension" in about["Keywords"].split(",") and "job cache" in about["Summary"]
    assert about.get_payload() == (ROOT / "README.md").read_text()


@pytest.mark.parametrize("python", [*PYTHONS, *os.environ.get("SALT_PYTHON", "").split()])
def test_in_a_folder_of_its_own_the_wheel_serves_a_python_that_never_had_it(
    python, wheel, tmp_path
):
    output_of(sys.executable, *installing.PIP, "install", "--no-deps", "--target", tmp_path, wheel)
    command = tmp_path / "jobcache/bin/jobcache"
    drop_in = output_of(command, "salt-config")
    (tmp_path / "master").write_text(f"{drop_in}root_dir: {tmp_path}\nid: m\n")
    assert run(command, "-c", tmp_path, "salt-config", "--check").stderr == ""
    script = """if True:
        import runpy, sys
        if sys.argv[3] == "salt":
            import salt.config, salt.loader
            opts = salt.config.master_config(sys.argv[1] + "/master")
            store = salt.loader.returners(opts, {})["jobcache.returner"]
        else:  # As Salt's loader does.
            module = runpy.run_path(sys.argv[2] + "/jobcache.py")
            module["__init__"]({"cachedir": sys.argv[1] + "/var/cache/salt/master"})
            store = module["returner"]
        store({"jid": "j", "id": "web01", "return": True})
    """
    (folder,) = yaml.safe_load(drop_in)["returner_dirs"]
    kind = "plain" if python in PYTHONS else "salt"
    output_of(python, "-I", "-c", script, tmp_path, folder, kind, cwd="/")
    assert "web01" in output_of(command, "-c", tmp_path, "show", "j")


@pytest.mark.skipif("SALT_PYTHON" not in os.environ, reason="SALT_PYTHON is not set")
def test_salt_finds_returner_runner_and_engine_by_the_entry_point_alone(wheel, tmp_path):
    extras = tmp_path / "extras"  # As salt-pip installs.
    pip = [sys.executable, *installing.PIP, "install", "--no-index", "--no-deps"]
    output_of(*pip, "--target", extras, wheel)
    (tmp_path / "master").write_text(f"root_dir: {tmp_path}\nid: m\nmaster_job_cache: jobcache\n")
    script = f"""if True:
        import site, sys
        site.addsitedir({str(extras)!r})
        import salt.config, salt.loader
        opts = salt.config.master_config({str(tmp_path / "master")!r})
        returners, runners = salt.loader.returners(opts, {{}}), salt.loader.runner(opts)
        jid = returners["jobcache.prep_jid"]()
        returners["jobcache.save_load"](jid, {{"fun": "test.ping", "tgt": "*"}}, ["web01"])
        returners["jobcache.returner"]({{"jid": jid, "id": "web01", "return": True, "retcode": 0}})
        assert "'succeeded': ['web01']" in str(runners["jobcache.status"](jid))
        assert "jobcache.start" in salt.loader.engines(opts, {{}}, runners, {{}})
        print(jid)
    """
    jid = output_of(os.environ["SALT_PYTHON"], "-c", script, cwd="/").split()[-1]
    assert "web01" in output_of(extras / "jobcache/bin/jobcache", "-c", tmp_path, "show", jid)
