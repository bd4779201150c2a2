"""The formula, by a masterless salt-call, with the real .deb and a real master."""

import json
import shlex

import yaml
from support.command import output_of
from support.paths import BUILD, ROOT
from support.salt_site import SALT_PYTHON, needs_salt
from support.sandbox import needs_root, sandbox

# Without systemd, Salt drives a service through its init script.
INIT_SCRIPT = """#!/bin/sh
daemon() {{ start-stop-daemon --quiet --pidfile /run/{name}.pid "$@"; }}
case $1 in
  start) daemon --start --background --make-pidfile --startas {command} ;;
  stop) daemon --stop --retry 60 --remove-pidfile ;;
  restart) $0 stop; $0 start ;;
  status) daemon --status ;;
esac
"""
ON_LOOPBACK = {"id": "box", "interface": "127.0.0.1", "master": "127.0.0.1"}
ON_LOOPBACK |= {"enable_fqdns_grains": False, "enable_gpu_grains": False}


def prepare(sh):
    """A machine that has Salt, and no repository."""

    def write(path, text):
        sh(f"printf %s {shlex.quote(text)} > {path}; chmod 755 {path}")

    sh("rm -rf /etc/apt/sources.list* /etc/salt /usr/sbin/policy-rc.d; mkdir /etc/salt")
    for name in ("call", "master", "run"):
        script = f"#!{SALT_PYTHON}\nimport salt.scripts\nsalt.scripts.salt_{name}()\n"
        write(f"/usr/local/bin/salt-{name}", script)
    for name, command in [
        ("salt-master", "/usr/local/bin/salt-master -- --pid-file /run/own.pid"),
        ("jobcache-serve", "/usr/bin/jobcache -- serve"),
    ]:
        write(f"/etc/init.d/{name}", INIT_SCRIPT.format(name=name, command=command))
    write("/etc/salt/master", json.dumps(ON_LOOPBACK | {"worker_threads": 1}))
    roots = {"file_roots": {"base": [str(ROOT / "formula")]}}
    write("/etc/salt/minion", json.dumps(ON_LOOPBACK | roots))


def with_version(deb, version):
    tree, newer = deb.with_name("tree"), deb.with_name(f"{version}.deb")
    output_of("dpkg-deb", "--raw-extract", deb, tree)
    output_of("sed", "-i", f"s/^Version:.*/Version: {version}/", tree / "DEBIAN/control")
    with (tree / "usr/bin/jobcache").open("ab") as command:
        command.write(version.encode())
    output_of("dpkg-deb", "-Znone", "--build", tree, newer)
    return newer


@needs_salt
@needs_root
def test_the_formula_restarts_the_master_once_and_only_with_sound_settings(tmp_path):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob("jobcache_*.deb")
    with sandbox() as sh:
        prepare(sh)

        def apply(source=deb, **settings):
            """The states that changed, and the first that failed."""
            given = json.dumps({"jobcache": {"source": str(source), "settings": settings}})
            words = "salt-call --local --out json state.apply jobcache"
            run = json.loads(sh(f"{words} pillar={shlex.quote(given)} || true"))["local"]
            states = sorted(run.values(), key=lambda state: state["__run_num__"])
            changed = [s["__id__"].removeprefix("jobcache-") for s in states if s["changes"]]
            return changed, next((str(s) for s in states if not s["result"]), None)

        changed, failed = apply(url="redis://127.0.0.1")
        assert changed == ["package", "settings", "drop-in", "doctor"], failed
        assert "refused" in failed

        sound = {"url": "sqlite:///var/tmp/jobs.db", "rules": [{"user": "*", "keep": "5m"}]}
        assert apply(**sound) == (["settings", "applied", "master"], None)
        sh("salt-run test.arg; service salt-master status; service jobcache-serve start")
        assert "runner.test.arg" in sh("jobcache jobs")
        assert apply(**sound) == ([], None)

        changed, failed = apply(**sound, timeuot=5)
        assert changed == [] and "did you mean" in failed
        written = "/etc/salt/master.d/jobcache-settings.conf"
        assert yaml.safe_load(sh(f"cat {written}")) == {"jobcache": sound}
        assert sh(f"stat -c %a {written}") == "640\n"

        before = sh("cat /run/salt-master.pid /run/jobcache-serve.pid").split()
        upgrade = apply(with_version(deb, "99.0"), **sound)
        assert upgrade == (["package", "applied", "master", "console"], None)
        assert not set(before) & set(sh("cat /run/salt-master.pid /run/jobcache-serve.pid").split())
