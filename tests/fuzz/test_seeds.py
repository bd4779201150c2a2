"""The fuzz targets, without a fuzzer."""

import pytest
from fuzz.run import PROGRAM, TARGETS, write_seeds
from support.command import run


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_finds_nothing_wrong_with_its_seeds(name, tmp_path):
    write_seeds(name, tmp_path / "seeds")
    seeds = sorted((tmp_path / "seeds").iterdir())
    done = run(PROGRAM, *seeds, cwd=tmp_path, env={"FUZZ_TARGET": name})
    assert seeds and done.returncode == 0, done.stderr
