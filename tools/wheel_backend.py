"""Builds the wheel saltext-jobcache (PEP 517), with CMake and the standard library alone.

The Python package reaches the library through ctypes, so one wheel serves every Python 3.

Settings, given as `pip wheel --config-settings NAME=VALUE`:
  build-dir   a finished CMake build to package, in place of a new one
  cmake-args  more arguments for a new build, such as -DJOBCACHE_BACKENDS=file
  prefix      a finished installation to package, in place of a build
  platform    the platform tag that its binaries meet, if it is not this machine's alone
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shlex
import shutil
import stat
import subprocess
import sysconfig
import tarfile
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSION = re.findall(r"project\(jobcache VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
STEM = f"saltext_jobcache-{VERSION}"
PLATFORM = re.sub(r"[-.]", "_", sysconfig.get_platform())

METADATA = f"""\
Metadata-Version: 2.1
Name: saltext-jobcache
Version: {VERSION}
Summary: A job cache for Salt masters, on files, SQLite, PostgreSQL or Redis
Keywords: salt-extension,salt,job-cache,returner
Classifier: Operating System :: POSIX :: Linux
Classifier: Topic :: System :: Systems Administration
Requires-Python: >=3.9
Requires-Dist: msgpack>=1.0
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""

WHEEL = """\
Wheel-Version: 1.0
Generator: jobcache
Root-Is-Purelib: false
Tag: {tag}
"""

ENTRY_POINTS = """\
[console_scripts]
jobcache = jobcache_command:main

[salt.loader]
jobcache = jobcache.saltext
"""

# What a source distribution holds.
SOURCES = """CMakeLists.txt CMakePresets.json README.md pyproject.toml
    bench cli cmake core docs formula plugins returners saltext schema tools""".split()


def _cmake(*arguments: str | Path) -> None:
    if shutil.which("cmake") is None:
        raise SystemExit("saltext-jobcache is built with CMake; docs/building.md lists its needs")
    subprocess.run(["cmake", *arguments], check=True)


def _build(folder: Path, arguments: list[str]) -> None:
    generator = ["-G", "Ninja"] if shutil.which("ninja") else []
    _cmake("-S", ROOT, "-B", folder, *generator, "-DCMAKE_UNITY_BUILD=ON", *arguments)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    _cmake("--build", folder, "--parallel", jobs)


def _install(scratch: Path, settings: Mapping[str, str]) -> Path:
    build = Path(settings.get("build-dir") or scratch / "build")
    if not settings.get("build-dir"):
        _build(build, shlex.split(settings.get("cmake-args", "")))
    _cmake("--install", build, "--prefix", scratch / "prefix", "--strip")
    return scratch / "prefix"


def _files(folder: Path) -> list[Path]:
    found = folder.rglob("*") if folder.is_dir() else [folder]
    return sorted(path for path in found if path.is_file() and "__pycache__" not in path.parts)


def _contents(prefix: Path, tag: str) -> dict[str, bytes]:
    """The wheel's files by name: the installation goes inside its own Python package."""
    tree = prefix / "lib/jobcache/python"
    paths = {str(path.relative_to(tree)): path for path in _files(tree)}
    plugins = [*sorted(prefix.glob("lib/jobcache/*.so")), *_files(prefix / "lib/jobcache/bundled")]
    plugins += _files(prefix / "lib/jobcache/net")
    for path in [prefix / "bin/jobcache", *plugins]:
        paths[f"jobcache/{path.relative_to(prefix)}"] = path
    paths["jobcache/lib/libjobcache.so"] = prefix / "lib/libjobcache.so"
    paths["jobcache_command.py"] = ROOT / "tools/jobcache_command.py"
    licences = prefix / "share/doc/jobcache/licences"
    for path in _files(licences):
        paths[f"{STEM}.dist-info/licenses/{path.relative_to(licences)}"] = path

    contents = {name: path.read_bytes() for name, path in paths.items()}
    about = {"METADATA": METADATA, "WHEEL": WHEEL.format(tag=tag), "entry_points.txt": ENTRY_POINTS}
    contents.update({f"{STEM}.dist-info/{name}": text.encode() for name, text in about.items()})
    return contents


def _write_wheel(path: Path, contents: dict[str, bytes]) -> None:
    record_name = f"{STEM}.dist-info/RECORD"
    record = ""
    for name, data in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    record += f"{record_name},,\n"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**contents, record_name: record.encode()}.items():
            entry = zipfile.ZipInfo(name)  # Dated 1980, so the same files give the same wheel.
            mode = 0o755 if data.startswith(b"\x7fELF") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    settings = config_settings or {}
    tag = f"py3-none-{settings.get('platform', PLATFORM)}"
    name = f"{STEM}-{tag}.whl"
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(settings.get("prefix") or _install(Path(scratch), settings))
        _write_wheel(Path(wheel_directory, name), _contents(prefix, tag))
    return name


def build_sdist(sdist_directory: str, config_settings: Mapping[str, str] | None = None) -> str:
    name = f"{STEM}.tar.gz"
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        for source in SOURCES:
            for path in _files(ROOT / source):
                archive.add(path, f"{STEM}/{path.relative_to(ROOT)}")
        about = tarfile.TarInfo(f"{STEM}/PKG-INFO")
        about.size = len(METADATA.encode())
        archive.addfile(about, io.BytesIO(METADATA.encode()))
    return name
