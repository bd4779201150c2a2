"""`cmake --install`, the SDK and the .deb, each used from a folder that the build never knew."""

import json
import shutil
import sys

import pytest
import yaml
from support import installing
from support.command import output_of, run
from support.paths import BUILD, ROOT


def assert_prefix_works(prefix, url):
    env = {"PYTHONPATH": f"{prefix}/lib/jobcache/python", "PYTHONDONTWRITEBYTECODE": "1"}
    installing.assert_stores_and_reads(sys.executable, prefix / "bin/jobcache", url, prefix, env)


def test_a_moved_installation_stores_and_reads_a_job(installed, url):
    assert_prefix_works(installed, url)


def test_an_installation_holds_no_path_of_the_build(installed):
    for path in [*installed.glob("lib/cmake/*/*"), *installed.glob("lib/pkgconfig/*")]:
        assert f"{ROOT}/" not in path.read_text() and "/first" not in path.read_text(), path
    for path in [installed / "bin/jobcache", *installed.rglob("*.so")]:
        assert "PATH)" not in output_of("readelf", "--dynamic", path), path


def test_salt_config_names_the_installation_even_through_a_link(installed, tmp_path):
    (tmp_path / "link").symlink_to(installed / "bin/jobcache")
    settings = yaml.safe_load(output_of(tmp_path / "link", "salt-config"))
    package = installed / "lib/jobcache/python/jobcache"
    assert settings["returner_dirs"] == [f"{package}/saltext/returners"]


def test_programs_in_c_and_cxx_use_the_core_by_find_package(installed, tmp_path):
    installing.build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={installed}")
    installing.assert_consumers_work(tmp_path)


def test_a_project_that_knows_only_c_can_use_the_package(installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f"""
        cmake_minimum_required(VERSION 3.25)
        project(only C)
        find_package(jobcache REQUIRED)
        add_executable(in_c {installing.CONSUMER}/store_and_read.c)
        target_link_libraries(in_c jobcache::c)
        """
    )
    output_of("cmake", "-G", "Ninja", ".", f"-DCMAKE_PREFIX_PATH={installed}", cwd=tmp_path)
    output_of("ninja", cwd=tmp_path)
    installing.assert_c_consumer_works(tmp_path / "in_c", tmp_path / "jobs")


def test_a_program_uses_the_core_by_pkg_config(installed, tmp_path):
    env = {"PKG_CONFIG_PATH": f"{installed}/lib/pkgconfig"}
    flags = output_of("pkg-config", "--cflags", "--libs", "jobcache", env=env).split()
    source, program = installing.CONSUMER / "store_and_read.c", tmp_path / "in_c"
    output_of("cc", source, "-o", program, *flags, f"-Wl,-rpath,{installed}/lib")
    installing.assert_c_consumer_works(program, tmp_path / "jobs")


def test_the_man_page_is_well_formed_and_covers_the_commands(installed):
    page = installed / "share/man/man1/jobcache.1"
    done = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", page)
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("jobcache salt-config [options]", "--check", "EXIT STATUS", "JOBCACHE_URL"):
        assert words in done.stdout


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("sal", ["salt-config"]),
        ("-c drain plug", ["plugins"]),
        ("salt-config --c", ["--config-dir", "--check"]),
        ("drain --c", ["--config-dir"]),
        ("drain --out ''", ["table", "json", "yaml"]),
        ("--url dr", []),
    ],
)
def test_bash_completes_commands_options_and_formats(installed, typed, offered):
    script = f"""
        source {installed}/share/bash-completion/completions/jobcache
        COMP_WORDS=(jobcache {typed}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _jobcache; echo "${{COMPREPLY[@]}}"
    """
    assert output_of("bash", "-c", script).split() == offered


def test_a_backend_can_be_left_out_of_the_build(tmp_path):
    output_of(
        *("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DJOBCACHE_BACKENDS=sqlite;jsonl"),
        "-DCMAKE_DISABLE_FIND_PACKAGE_SQLite3=ON",
    )
    targets = output_of("ninja", "-C", tmp_path, "-t", "targets", "all")
    names = ["file", "sqlite", "postgres", "redis", "jsonl"]
    assert [name for name in names if f"\nreturner_{name}:" in targets] == ["file", "jsonl"]


def test_asking_for_a_backend_that_was_left_out_says_so(installed, tmp_path):
    prefix = shutil.copytree(installed, tmp_path / "prefix")
    (prefix / "lib/jobcache/sqlite.so").unlink()
    done = run(prefix / "bin/jobcache", "--url", f"sqlite://{tmp_path}/jobs.db", "jobs")
    assert done.returncode == 2
    assert "left out" in done.stderr


def test_the_deb_works_and_only_recommends_the_backends_libraries(tmp_path):
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob("jobcache_*.deb")

    def packages(field):
        return {part.split()[0] for part in output_of("dpkg-deb", "-f", deb, field).split(",")}

    assert "libc6" in packages("Depends")
    assert "libpq5" in packages("Recommends") - packages("Depends")

    output_of("dpkg-deb", "--extract", deb, tmp_path / "root")
    prefix = tmp_path / "root/usr"
    assert (prefix / "share/man/man1/jobcache.1.gz").is_file()
    plugins = output_of(prefix / "bin/jobcache", "plugins", "--out", "json").splitlines()
    assert {"file", "sqlite", "postgres", "redis"} <= {json.loads(row)["name"] for row in plugins}
    assert_prefix_works(prefix, f"file://{tmp_path}/jobs")
