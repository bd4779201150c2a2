"""The script in docs/migration.md, in a real Salt."""

import getpass
import os
import re

import pytest
from support import replay
from support.command import jobcache, output_of
from support.moving import as_text, import_into, master_config, unpack_local_cache
from support.paths import ROOT


@pytest.mark.skipif("SALT_PYTHON" not in os.environ, reason="SALT_PYTHON is not set")
def test_the_documented_way_back_gives_local_cache_the_same_jobs(fresh_url, tmp_path):
    store, again = fresh_url("file"), fresh_url("file")
    import_into(store, unpack_local_cache(tmp_path))
    settings = {"root_dir": str(tmp_path), "user": getpass.getuser(), "interface": "127.0.0.1"}
    # Without grains of its own, Salt would spend seconds on finding this machine's.
    config = master_config(tmp_path / "etc", store, skip_grains=True, **settings)
    (config / "master.d").mkdir()
    (config / "master.d" / "jobcache.conf").write_text(jobcache("salt-config", "-c", config).stdout)

    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/migration.md").read_text(), re.S)
    output_of(os.environ["SALT_PYTHON"], "-c", script, config / "master", cwd=tmp_path)

    import_into(again, config / "cache")
    before, after = (replay.answers(replay.load_returner(url)) for url in (store, again))
    assert len(before["get_jids"]) == 67
    for function, by_jid in before.items():
        for jid, answer in by_jid.items():
            assert as_text(after[function][jid]) == as_text(answer), (function, jid)
