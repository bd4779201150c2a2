"""The wheel, made from the present build. JOBCACHE_TEST_PYTHONS names more Pythons to try it in."""

import os
import sys

import pytest
import yaml
from support import installing
from support.command import output_of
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
    for path in [package / "bin/jobcache", *package.rglob("*.so")]:
        assert "libstdc++" not in output_of("readelf", "--dynamic", path), path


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
