import pytest
from support.daemon import free_port
from support.replay import load_module


@pytest.fixture
def opts(tmp_path):
    """A master's options, with the default store."""
    return {"id": "master1", "cachedir": str(tmp_path), "keep_jobs_seconds": 86400}


@pytest.fixture
def returner(opts):
    return load_module("returners", opts)


@pytest.fixture
def dead_url():
    """A store on a loopback port where nothing listens."""
    return f"redis://salt:hunter2@127.0.0.1:{free_port()}/0"


@pytest.fixture
def stored(tmp_path):
    """stored(): every file below the test's folder, with its bytes."""
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
