"""The loader says what is wrong with a plugin, looks only where it is told, and keeps its ABI."""

import json
import re
import shutil
from pathlib import Path

import jobcache as library
import pytest
from support import plugins
from support.command import jobcache, output_of
from support.paths import BUILD
from support.stories import NOON, Master, a_return

RELEASED_ABI = Path(__file__).parent / "abi-1"  # The header as it was last released.


def refusal(folder, url="odd://"):
    """What the command says, which must be what the library in a master says."""
    done = jobcache("--plugin-dir", folder, "--url", url, "jobs")
    assert (done.returncode, done.stdout) == (2, "")
    with pytest.raises(library.InvalidError) as raised:
        library.Cache(url, plugin_dirs=[str(folder)])
    assert str(raised.value) in done.stderr
    return str(raised.value)


def test_a_missing_file_is_named_with_the_folders_searched(tmp_path):
    message = refusal(tmp_path)
    assert f"there is no odd.so in {tmp_path} or {BUILD}/lib/jobcache;" in message
    assert "jobcache.plugin_dirs" in message and "sqlite" in message


def test_an_unresolved_symbol_is_named_before_it_is_called(tmp_path):
    put = "int absent_function(void); static int put() { return absent_function(); }"
    path = plugins.skeleton(tmp_path / "odd.so", "table.put = (void*)put", put)
    assert f"{path}: undefined symbol: absent_function" in refusal(tmp_path)


def test_a_missing_library_is_named(tmp_path):
    needed = plugins.compile_plugin(tmp_path / "libneeded.so", "int needed;")
    output_of("cc", "-shared", "-Wl,--no-as-needed", "-L.", "-lneeded", "-oodd.so", cwd=tmp_path)
    needed.unlink()
    assert "libneeded.so: cannot open shared object file" in refusal(tmp_path)


def test_a_file_that_is_no_library_is_named(tmp_path):
    (tmp_path / "odd.so").write_text("not a library\n" * 20)
    assert refusal(tmp_path) == (
        f"cannot load the plugin {tmp_path}/odd.so: invalid ELF header; "
        "install what it needs, or build it again"
    )


def test_a_link_to_nothing_is_named(tmp_path):
    (tmp_path / "odd.so").symlink_to("gone.so")
    assert f"{tmp_path}/odd.so: cannot open shared object file" in refusal(tmp_path)


def test_a_plugin_that_no_url_can_name_is_listed_with_the_rule(tmp_path):
    rule = "a plugin's name has only a-z, 0-9, _ and -"
    plugins.skeleton(tmp_path / "MySink.so")
    done = jobcache("plugins", "--plugin-dir", tmp_path)
    assert done.returncode == 1
    assert f"no URL can name MySink.so; rename it: {rule}" in done.stdout
    assert rule in refusal(tmp_path, "MySink://")
    assert "MySink" not in refusal(tmp_path, "odd://")


def test_a_library_without_the_entry_point_is_no_plugin(tmp_path):
    plugins.compile_plugin(tmp_path / "odd.so", "int something;")
    assert "does not export jobcache_plugin_entry" in refusal(tmp_path)


@pytest.mark.parametrize(
    "changes, cause",
    [
        ("table.abi_version = 99", "ABI version 99, newer than this jobcache's 1; upgrade"),
        ("table.abi_version = 0", "set abi_version"),
        ("return NULL", "gives no table"),
        ("table.struct_size = 0", "sets struct_size"),
        ("table.struct_size = offsetof(jobcache_plugin, erase)", "required slot 'erase'"),
        *(
            (f"table.{slot} = 0", f"lacks the required slot '{slot}'")
            for slot in ("open", "close", "put", "read", "scan", "erase")
        ),
    ],
)
def test_a_faulty_table_is_refused_by_name(tmp_path, changes, cause):
    path = plugins.skeleton(tmp_path / "odd.so", changes)
    message = refusal(tmp_path)
    assert cause in message and str(path) in message


def test_slots_past_the_end_of_a_short_table_are_never_called(tmp_path):
    changes = "table.schema = (void*)abort, table.struct_size = offsetof(jobcache_plugin, history)"
    plugins.skeleton(tmp_path / "odd.so", changes)
    assert "has no schema" in jobcache("schema", "odd", "--plugin-dir", tmp_path).stderr


def test_a_sink_cannot_be_the_store_that_is_read(tmp_path):
    plugins.skeleton(tmp_path / "odd.so", plugins.AS_SINK)
    done = jobcache("--plugin-dir", tmp_path, "--url", "odd://", "jobs")
    assert done.returncode == 2
    assert "is a sink" in done.stderr and "jobcache.mirrors" in done.stderr


def test_a_broken_plugin_is_listed_beside_the_sound_ones(tmp_path):
    plugins.skeleton(tmp_path / "odd.so", "table.put = 0")
    done = jobcache("plugins", "--plugin-dir", tmp_path, "--out", "json")
    rows = {row["name"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 1
    assert "'put'" in rows["odd"]["error"]
    assert (rows["file"]["kind"], rows["jsonl"]["kind"]) == ("store", "sink")


def test_neither_the_current_folder_nor_the_library_path_is_searched(tmp_path):
    shutil.copy(plugins.skeleton(tmp_path / "odd.so"), tmp_path / "libodd.so")
    assert jobcache("--url", "odd://", "jobs", "--plugin-dir", tmp_path).returncode == 0
    done = jobcache("--url", "odd://", "jobs", cwd=tmp_path, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert done.returncode == 2
    assert f"there is no odd.so in {BUILD}/lib/jobcache;" in done.stderr


@pytest.mark.parametrize("scheme", ["../odd", "./../odd", "{folder}/odd"])
def test_a_scheme_is_never_a_path(tmp_path, scheme):
    plugins.skeleton(tmp_path / "odd.so")
    (tmp_path / "inner").mkdir()
    url = scheme.format(folder=tmp_path) + "://"
    assert "does not start with a scheme" in refusal(tmp_path / "inner", url)


def test_plugin_dirs_are_searched_in_order_and_before_the_own_folder(tmp_path):
    paths = [plugins.skeleton(tmp_path / folder / "sqlite.so") for folder in ("z", "a")]
    folders = [str(path.parent) for path in paths]
    (tmp_path / "master").write_text(json.dumps({"jobcache.plugin_dirs": folders}))
    listing = jobcache("plugins", "-c", tmp_path, "--out", "json").stdout.splitlines()
    found = {row["name"]: row["path"] for row in map(json.loads, listing)}
    assert found["sqlite"] == str(paths[0])
    assert found["file"] == f"{BUILD}/lib/jobcache/file.so"


def test_a_plugin_built_against_the_first_abi_gets_what_it_expects(tmp_path, fresh_url):
    put = r"""
        #define TEXT(bytes) (int)(bytes).size, (bytes).data
        static int put(void* store, jobcache_call* call, const jobcache_fact* facts, size_t count) {
          FILE* out = fopen("FOLDER/seen", "a");
          for (const jobcache_fact* fact = facts; fact < facts + count; ++fact) {
            fprintf(out, "%d %.*s %.*s %lld %.*s %d %u\n", fact->kind, TEXT(fact->job),
                    TEXT(fact->key), (long long)fact->time / 1000000,
                    TEXT(fact->columns->function), (int)fact->columns->retcode, call->timeout_ms);
          }
          return fclose(out);
        }
    """.replace("FOLDER", str(tmp_path))
    changes = f"{plugins.AS_SINK}, table.put = (void*)put"
    plugins.skeleton(tmp_path / "first.so", changes, put, RELEASED_ABI)
    master = Master(
        fresh_url("file"),
        mirrors=["first://"],
        plugin_dirs=[str(tmp_path)],
        cachedir=str(tmp_path),
        timeout=60,
    )
    returns = [a_return("j1", "db", retcode=7), a_return("j2", "web", fun="a.b")]
    master.cache.save_returns(returns)
    master.cache.drain()
    lines = [line.rsplit(" ", 1) for line in (tmp_path / "seen").read_text().splitlines()]
    assert [fact for fact, _ in lines] == [f"3 j1 db {NOON} test.ping 7", f"3 j2 web {NOON} a.b 0"]
    assert all(0 < int(timeout) <= 60_000 for _, timeout in lines)


def test_every_field_and_number_of_the_released_abi_is_where_it_was(tmp_path):
    header = (RELEASED_ABI / "jobcache/plugin.h").read_text()
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    numbers = ["JOBCACHE_MAX_NAME", *re.findall(r"^ +(JOBCACHE_\w+) =", header, re.M)]
    for name, body in re.findall(r"struct (\w+) \{(.*?)\n\}", header, re.S):
        for line in body.split(";")[:-1]:
            field = (re.search(r"\(\*(\w+)\)", line) or re.search(r"(\w+)$", line))[1]
            numbers += [f"offsetof({name}, {field})", f"sizeof((({name}*)0)->{field})"]
        if "struct_size" not in body:
            numbers.append(f"sizeof({name})")
    assert len(numbers) > 180

    prints = "".join(f'printf("{number} %d\\n", (int){number});' for number in numbers)
    source = tmp_path / "layout.c"
    source.write_text(f"#include <jobcache/plugin.h>\n#include <stdio.h>\nint main() {{{prints}}}")

    def layout(headers):
        output_of("cc", "-std=c99", "-pedantic-errors", f"-I{headers}", source, cwd=tmp_path)
        return output_of(tmp_path / "a.out").splitlines()

    assert layout(plugins.SDK_HEADERS) == layout(RELEASED_ABI)
