"""Builds plugins, and holds them to their promises."""

import json
import shutil

from support.command import jobcache, output_of
from support.paths import BUILD, ROOT

EXAMPLES = ROOT / "plugins/examples"
SDK_HEADERS = ROOT / "plugins/sdk/include"
WARNINGS = "-Wall -Wextra -Wshadow -Werror"

# A store that holds nothing. `changes` is C that alters its `table`.
SKELETON = """
#include <jobcache/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int fine() {{ return JOBCACHE_PLUGIN_OK; }}
static void nothing(void* store) {{}}
{functions}
const jobcache_plugin* jobcache_plugin_entry(void) {{
  static jobcache_plugin table = {{
      sizeof table, JOBCACHE_ABI_VERSION, "a skeleton",
      (void*)fine, nothing, (void*)fine, (void*)fine, (void*)fine, (void*)fine}};
  {changes};
  return &table;
}}
"""
AS_SINK = "table.read = 0, table.scan = 0, table.erase = 0"

# A file store under another scheme. `changes` alters its `table`; `file` has the true slots.
ALTERED_FILE = """
#include <dlfcn.h>
#include <jobcache/plugin.h>
#include <stdio.h>
#include <string.h>
static const jobcache_plugin* file;
static int open_file(jobcache_call* call, const jobcache_settings* given, void** store) {{
  char url[4096];
  jobcache_settings settings = *given;
  snprintf(url, sizeof url, "file%s", strchr(given->url, ':'));
  settings.url = url;
  return file->open(call, &settings, store);
}}
{functions}
const jobcache_plugin* jobcache_plugin_entry(void) {{
  static jobcache_plugin table;
  const jobcache_plugin* (*entry)(void) = dlsym(dlopen("{library}", RTLD_NOW), __func__);
  table = *(file = entry());
  table.open = open_file;
  {changes};
  return &table;
}}
"""


def compile_plugin(path, source, headers=SDK_HEADERS):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".c").write_text(source)
    output_of("cc", "-shared", "-fPIC", f"-I{headers}", path.with_suffix(".c"), "-o", path)
    return path


def skeleton(path, changes="", functions="", headers=SDK_HEADERS):
    return compile_plugin(path, SKELETON.format(functions=functions, changes=changes), headers)


def altered_file(path, changes, functions=""):
    library = BUILD / "lib/jobcache/file.so"
    source = ALTERED_FILE.format(library=library, functions=functions, changes=changes)
    return compile_plugin(path, source)


def copy_example(name, folder):
    return shutil.copytree(EXAMPLES / name, folder / name)


def build_project(source, prefix):
    """With CMake, against an installation alone. Gives the folder that holds the plugin."""
    flags = {"CFLAGS": WARNINGS, "CXXFLAGS": WARNINGS}
    build = source / "build"
    output_of("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", env=flags)
    assert f"{ROOT}/" not in output_of("cmake", "--build", build, "--verbose")
    return build


def check_plugin(folder, url, *words):
    """The exit status, and for each promise that was tried its breach or None."""
    done = jobcache("check-plugin", url, "--plugin-dir", folder, "--out", "json", *words)
    assert done.stderr == ""
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    rows = [row for row in rows if "skipped" not in row]
    assert all(row["kept"] == (row["breach"] is None) for row in rows)
    return done.returncode, {row["promise"]: row["breach"] for row in rows}
