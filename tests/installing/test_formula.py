"""The formula, by a masterless salt-call, with stand-ins for the package and the service."""

import grp
import json
import os

import yaml
from support.daemon import free_port
from support.paths import ROOT
from support.salt_site import Node, Site, needs_salt

STAND_INS = {
    "pkg.py": """
import os

def installed(name, sources, **_):
    link = __opts__["root_dir"] + "/usr"
    changes = {} if os.path.exists(link) else {"new": os.symlink(sources[0]["jobcache"], link)}
    return {"name": name, "result": True, "comment": "", "changes": changes}
""",
    "service.py": """
def running(name, **_):
    return {"name": name, "result": True, "comment": "", "changes": {}}

def mod_watch(name, **_):
    return running(name) | {"changes": {"restarted": True}}
""",
}


@needs_salt
def test_the_formula_restarts_the_master_once_and_only_with_sound_settings(installed):
    with Site() as site:
        node = Node(site, "box")
        for name, text in STAND_INS.items():
            (site.folder / name).write_text(text)
        node.configure("master", {})
        roots = {"file_roots": {"base": [str(ROOT / "formula")]}, "states_dirs": [str(site.folder)]}
        node.configure("minion", {"file_client": "local"} | roots)
        pillar = {"source": str(installed), "command": f"{node.root}/usr/bin/jobcache"}
        pillar |= {"config_dir": str(node.etc), "group": grp.getgrgid(os.getgid()).gr_name}
        pillar |= {"service": "no-such-service"}

        def apply(**settings):
            """The states that changed, and the first that failed."""
            given = json.dumps({"jobcache": pillar | {"settings": settings}})
            run = node.json("salt-call", "state.apply", "jobcache", f"pillar={given}")["local"]
            states = sorted(run.values(), key=lambda state: state["__run_num__"])
            changed = [s["__id__"].removeprefix("jobcache-") for s in states if s["changes"]]
            return changed, next((str(s) for s in states if not s["result"]), None)

        changed, failed = apply(url=f"redis://127.0.0.1:{free_port()}")
        assert changed == ["package", "settings", "drop-in", "doctor"] and "refused" in failed

        sound = {"url": f"sqlite://{node.root}/jobs.db", "rules": [{"user": "*", "keep": "5m"}]}
        assert apply(**sound) == (["settings", "applied", "master"], None)
        assert apply(**sound) == ([], None)

        changed, failed = apply(**sound, timeuot=5)
        assert changed == [] and "did you mean" in failed
        written = node.etc / "master.d/jobcache-settings.conf"
        assert yaml.safe_load(written.read_text()) == {"jobcache": sound}
        assert written.stat().st_mode & 0o777 == 0o640
