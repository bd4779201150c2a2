"""The portable packages in dist/, on a system that has only glibc 2.28, libgcc and a Python.

bubblewrap makes that system. Its glibc is the toolchain's, which is AlmaLinux 8's own. The servers
run outside.
"""

import gzip
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import installing
from support.command import output_of, run
from support.paths import DATA, ROOT
from support.postgres import Postgres
from support.redis import Redis
from support.sandbox import needs_root, sandbox
from support.serving import Server
from support.webhook import Webhook

CONDA = ROOT / "build/portable/conda"
GLIBC = CONDA / "tools/x86_64-conda-linux-gnu/sysroot/lib64"
BACKENDS = ["file", "sqlite", "postgres", "redis"]
OVER_TLS = ["tls_postgres", "tls_redis"]
PLUGINS = {path.parent.name for path in ROOT.glob("returners/*/CMakeLists.txt")} | {"rediss"}

USE_OWN_LIBRARIES = """
import sqlite3, ssl
ssl.create_default_context()
assert sqlite3.connect(":memory:").execute("SELECT 1").fetchone() == (1,)
"""
READ_THE_JOB = 'assert cache.returns("j1")[0]["return"] is True\n'


def package(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def wheel():
    return package("saltext_jobcache-*-py3-none-manylinux_2_28_x86_64.whl")


@pytest.fixture(scope="module")
def usr(tmp_path_factory):
    """What the .rpm installs."""
    folder = tmp_path_factory.mktemp("rpm")
    with package("jobcache-*.rpm").open("rb") as rpm:
        archive = subprocess.check_output(["rpm2archive", "-"], stdin=rpm)
    subprocess.run(["tar", "-xzC", folder], input=archive, check=True)
    return folder / "usr"


@pytest.fixture(scope="module")
def old_system(tmp_path_factory, certificates):
    """old_system(*mounts): the words that run a program there. It sees the tests' folders."""
    scratch = tmp_path_factory.getbasetemp()
    etc = tmp_path_factory.mktemp("etc")
    (etc / "passwd").write_text(f"jobcache:x:{scratch.stat().st_uid}:0::/nonexistent:/bin/false\n")
    (etc / "hosts").write_text("127.0.0.1 localhost\n")
    shown = {
        "/lib64": GLIBC,
        "/gcc/libgcc_s.so.1": CONDA / "tools/lib/libgcc_s.so.1",
        "/etc/passwd": etc / "passwd",
        "/etc/hosts": etc / "hosts",
        "/etc/pki/tls/certs/ca-bundle.crt": certificates.ca,  # Where RHEL has it.
    }
    words = ["bwrap", "--die-with-parent", "--clearenv", "--setenv", "LD_LIBRARY_PATH", "/gcc"]
    words += ["--dev", "/dev", "--bind", "/proc", "/proc", "--tmpfs", "/tmp", "--chdir", "/"]
    words += ["--bind", scratch, scratch]

    def command(more):
        mounts = [("--ro-bind", source, place) for place, source in (shown | more).items()]
        return [*words, *(word for mount in mounts for word in mount)]

    return command


@pytest.fixture(scope="module", params=["3.10", "3.14"])
def with_wheel(request, old_system, wheel, tmp_path_factory):
    """The words that run a program where that Python's pip has installed the wheel, as salt-pip."""
    extras = tmp_path_factory.mktemp("extras")
    words = old_system({"/python": CONDA / f"python-{request.param}", "/dist": wheel.parent})
    about = "import os, sys; print(os.confstr('CS_GNU_LIBC_VERSION'), sys.version)"
    version = output_of(*words, "/python/bin/python", "-c", about)
    assert version.startswith(f"glibc 2.28 {request.param}.")
    pip = ["/python/bin/python", *installing.PIP, "install", "--no-index", "--no-deps"]
    output_of(*words, *pip, "--target", extras, f"/dist/{wheel.name}")
    return [*words, "--ro-bind", extras, "/extras", "--setenv", "PYTHONPATH", "/extras"]


@pytest.fixture(scope="module")
def tls_postgres(certificates):
    """It takes nothing but TLS from the role `salt`."""
    with Postgres() as server:
        key = server.write("key", certificates.key.read_text())
        crt = server.write("crt", certificates.certificate.read_text())
        rules = "host all jobcache 127.0.0.1/32 trust\nhostssl all salt 127.0.0.1/32 md5\n"
        server.write("data/pg_hba.conf", rules)
        server.configure(ssl_key_file=key, ssl_cert_file=crt, ssl="on")
        server.sql(server.url(), "CREATE ROLE salt SUPERUSER LOGIN PASSWORD 'pass'")
        yield server


@pytest.fixture(scope="module")
def tls_redis(certificates):
    with Redis(tls=certificates) as server:
        yield server


@pytest.fixture(params=[*BACKENDS, *OVER_TLS])
def url(request, fresh_url):
    """Those with TLS name no authority, and so rely on the system's."""
    if request.param in BACKENDS:
        return fresh_url(request.param)
    url = request.getfixturevalue(request.param).fresh_url()
    if request.param == "tls_redis":
        return re.sub("ssl_ca_certs=[^&]*&", "", url)
    return url.replace("//jobcache@", "//salt:pass@") + "?sslrootcert=system"


@pytest.mark.parametrize("first", ["", USE_OWN_LIBRARIES], ids=["ours first", "Python's first"])
def test_the_wheel_stores_and_reads_a_job_beside_pythons_ssl_and_sqlite3(with_wheel, url, first):
    script = first + installing.STORE_A_JOB + USE_OWN_LIBRARIES + READ_THE_JOB
    output_of(*with_wheel, "/python/bin/python", "-c", script, url)
    status = output_of(*with_wheel, "/extras/jobcache/bin/jobcache", "--url", url, "status", "j1")
    assert "succeeded 1  web01" in status


def test_a_mirror_posts_over_tls_beside_pythons_ssl(with_wheel, certificates, tmp_path):
    script = f"""{USE_OWN_LIBRARIES}
import sys, jobcache
cache = jobcache.Cache("file://{tmp_path}/jobs", spool_dir="{tmp_path}/spool", mirrors=sys.argv[1:])
cache.save_return({{"jid": "j1", "id": "web01", "fun": "test.ping", "return": True}})
cache.drain()
"""
    with Webhook(tls=certificates) as hook:
        output_of(*with_wheel, "/python/bin/python", "-c", script, hook.url)
    assert "web01" in [message.get("minion") for message in hook.messages()]


def test_the_compiled_in_re2_masks_text(with_wheel, tmp_path):
    script = f"""if True:
        import jobcache
        cache = jobcache.Cache("file://{tmp_path}/jobs", redact_text=["(?i)pin=([0-9]+)"])
        cache.save_return({{"jid": "j1", "id": "web01", "fun": "cmd.run", "return": "PIN=12 ok"}})
        print(cache.returns("j1")[0]["return"])
    """
    assert output_of(*with_wheel, "/python/bin/python", "-c", script) == "PIN=********** ok\n"


def test_it_works_where_this_systems_libraries_are_loaded_for_all(usr, url, certificates):
    """As in a program that is itself linked with them."""
    script = f"""if True:
        import ctypes
        for name in ("libssl.so.3", "libsqlite3.so.0", "libpq.so.5", "libstdc++.so.6"):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    \n{installing.STORE_A_JOB}{READ_THE_JOB}"""
    env = {"PYTHONPATH": f"{usr}/lib/jobcache/python", "SSL_CERT_FILE": str(certificates.ca)}
    output_of(sys.executable, "-B", "-c", script, url, env=env)


def test_every_plugin_is_there_and_loads(old_system, usr):
    listed = output_of(*old_system({"/usr": usr}), "/usr/bin/jobcache", "plugins", "--out", "json")
    assert {json.loads(row)["name"] for row in listed.splitlines()} == PLUGINS >= set(BACKENDS)


@pytest.mark.parametrize("kind", BACKENDS)
def test_each_backend_keeps_every_promise(old_system, usr, fresh_url, kind):
    output_of(*old_system({"/usr": usr}), "/usr/bin/jobcache", "check-plugin", fresh_url(kind))


def test_the_http_sink_trusts_the_systems_authorities(old_system, usr, certificates):
    command = [*old_system({"/usr": usr}), "/usr/bin/jobcache", "check-plugin"]
    with Webhook(tls=certificates) as hook:
        output_of(*command, hook.url, "--only", "finished")
    assert hook.messages()


@pytest.mark.parametrize("url", OVER_TLS, indirect=True)
def test_an_unknown_authority_and_a_wrong_name_are_refused(old_system, usr, url):
    others = {"/etc/pki/tls/certs/ca-bundle.crt": "/etc/ssl/certs/ca-certificates.crt"}
    for mounts, host, cause in [
        (others, "127.0.0.1", "verify failed|local issuer|self-signed"),
        ({}, "localhost", "not match host name|hostname mismatch"),
    ]:
        command = [*old_system({"/usr": usr} | mounts), "/usr/bin/jobcache"]
        done = run(*command, "--url", url.replace("127.0.0.1", host), "jobs")
        assert done.returncode != 0 and re.search(cause, done.stderr), done.stderr


def test_import_reads_salts_tables_with_the_bundled_libpq(old_system, usr, fresh_url):
    source = fresh_url("postgres")
    Postgres.sql(source, gzip.decompress((DATA / "pgjsonb-3007.sql.gz").read_bytes()).decode())
    command = [*old_system({"/usr": usr}), "/usr/bin/jobcache", "--url", fresh_url("file")]
    output_of(*command, "import", "--from", "pgjsonb", source)
    assert "test.ping" in output_of(*command, "jobs")


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("kind", ["rpm", "wheel"])
def test_the_console_serves_its_pages_and_the_command_asks_it(
    kind, scheme, old_system, usr, wheel, certificates, tmp_path
):
    if kind == "wheel":
        output_of(sys.executable, *installing.PIP, "install", "--no-deps", "-t", tmp_path, wheel)
        usr = tmp_path / "jobcache"
    command = [*old_system({"/usr": usr}), "/usr/bin/jobcache"]
    url, returned = f"file://{tmp_path}/jobs", tmp_path / "returned.jsonl"
    returned.write_text(json.dumps({"jid": "j1", "id": "web01", "fun": "test.ping", "return": 1}))
    output_of(*command, "--url", url, "import", returned)
    tls = {"tls_cert": str(certificates.certificate), "tls_key": str(certificates.key)}
    settings = {"serve": tls} if scheme == "https" else {}
    with Server(tmp_path / "etc", url, ca=certificates.ca, command=command, **settings) as server:
        assert server.link.startswith(f"{scheme}://")
        page = server.get("/minions")
        assert page.status == 200 and "<html" in page.text and "web01" in page.text
        assert server.get("/minions", token="wrong").status == 401
        client = [*command[:-1], "--setenv", "JOBCACHE_TOKEN", server.token, command[-1]]
        assert "web01" in output_of(*client, "--server", server.url, "show", "j1")


def test_postgres_without_a_host_is_the_socket_where_distributions_keep_it(old_system, usr):
    with Postgres(unix_socket_directories=".") as server:
        server.write("data/pg_hba.conf", "local all all trust\nhost all all 127.0.0.1/32 trust\n")
        server.configure()
        mounts = {
            "/usr": usr,
            "/python": CONDA / "python-3.14",
            "/var/run/postgresql/.s.PGSQL.5432": server.folder / f"data/.s.PGSQL.{server.port}",
        }
        python = ["--setenv", "PYTHONPATH", "/usr/lib/jobcache/python", "/python/bin/python"]
        script = installing.STORE_A_JOB + READ_THE_JOB
        output_of(*old_system(mounts), *python, "-c", script, "postgresql:///postgres")


def test_programs_in_c_and_cxx_build_on_the_installation(usr, tmp_path):
    installing.build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={usr}")
    installing.assert_consumers_work(tmp_path)


def test_a_program_catches_the_errors_of_the_cxx_library_and_its_own_libstdcxx(usr, tmp_path):
    (tmp_path / "main.cpp").write_text(
        """#include <jobcache/error.hpp>
        #include <jobcache/options.hpp>
        int main() {
          try { jobcache::Options::from_config("{}"); }
          catch (const jobcache::Error& error) { return error.code(); }
        }"""
    )
    flags = [f"-I{usr}/include", f"-L{usr}/lib", f"-Wl,-rpath,{usr}/lib", "-ljobcache-cxx"]
    output_of("c++", "-std=c++20", "main.cpp", *flags, cwd=tmp_path)
    assert run(tmp_path / "a.out").returncode == 2


def test_the_three_packages_hold_the_same_binaries(usr, wheel, tmp_path):
    output_of("dpkg-deb", "--extract", package("jobcache_*.deb"), tmp_path)
    installed = files_in(usr)
    assert files_in(tmp_path / "usr") == installed
    binaries = {name for name, data in installed.items() if data.startswith(b"\x7fELF")}
    assert {"bin/jobcache", "lib/jobcache/bundled/jobcache-libpq.so.5"} < binaries
    with zipfile.ZipFile(wheel) as archive:
        for name in binaries - {"lib/libjobcache-cxx.so"}:
            assert archive.read(f"jobcache/{name}") == installed[name], name
    for name in binaries:
        assert str(ROOT) not in output_of("readelf", "--dynamic", usr / name), name
        assert "/bundled/" not in name or bytes(CONDA) not in installed[name], name


def test_the_packages_hold_the_licences_of_what_they_carry(usr, wheel):
    licences = files_in(usr / "share/doc/jobcache/licences")
    carried = {"openssl", "libpq", "libcurl", "re2", "krb5", "openldap", "libhiredis"}
    carried |= {"libmicrohttpd", "gnutls", "nettle", "gmp", "libidn2", "libtasn1", "libunistring"}
    assert carried <= {name.split("/")[0] for name, text in licences.items() if text}
    assert b"libsqlite" in licences["README"]
    with zipfile.ZipFile(wheel) as archive:
        names = {name.partition(".dist-info/licenses/")[2] for name in archive.namelist()}
    assert set(licences) <= names


def test_an_lgpl_library_can_be_replaced_and_comes_with_its_terms(usr, tmp_path):
    for name in ("LGPL-2.1", "LGPL-3"):
        assert "LESSER GENERAL PUBLIC" in (usr / "share/doc/jobcache/licences" / name).read_text()
    copy = shutil.copytree(usr, tmp_path / "usr")
    (bundled,) = copy.glob("lib/jobcache/bundled/jobcache-libmicrohttpd.so.*")
    (own,) = Path("/usr/lib").glob("*/libmicrohttpd.so.12")
    shutil.copy(own, bundled)
    with Server(tmp_path, f"file://{tmp_path}/jobs", command=[copy / "bin/jobcache"]) as server:
        assert server.get("/", token="wrong").status == 401
        assert str(bundled) in Path(f"/proc/{server.process.pid}/maps").read_text()


@needs_root
@pytest.mark.parametrize(
    "pattern, install, remove",
    [
        ("jobcache_*.deb", "dpkg --install", "dpkg --remove"),
        ("jobcache-*.rpm", "rpm --dbpath /var/tmp --nodeps -U --force", "rpm --dbpath /var/tmp -e"),
    ],
)
def test_an_upgrade_restarts_the_console_and_a_removal_stops_it(pattern, install, remove):
    with sandbox() as sh:
        sh("echo 'echo $@ >> /run/calls' > /usr/bin/systemctl; chmod +x /usr/bin/systemctl")

        def calls(script):
            sh(f": > /run/calls; {script}")
            return sh("cat /run/calls").splitlines()

        assert calls(f"{install} {package(pattern)}; jobcache plugins") == []  # No systemd runs.
        sh("mkdir -p /run/systemd/system; python3 -m compileall /usr/lib/jobcache/python")
        restart = ["daemon-reload", "try-restart jobcache-serve.service"]
        assert calls(f"{install} {package(pattern)}") == restart
        assert calls(f"{remove} jobcache") == ["disable --now jobcache-serve.service"]
        sh("test ! -e /usr/lib/jobcache")


def test_the_rpm_asks_only_for_what_rhel_8_has_and_keeps_to_its_own():
    def query(*words):
        return output_of("rpm", "-qp", *words, package("jobcache-*.rpm")).splitlines()

    glibc = r"(ld-linux-x86-64|libc|libdl|libm|libpthread|libresolv|librt)\.so\.\d"
    allowed = [
        glibc + r"\((GLIBC_2\.(\d|1\d|2[0-8])(\.\d+)?)?\)\(64bit\)",
        r"libgcc_s\.so\.1\((GCC_[3-7][.\d]+)?\)\(64bit\)",
        r"rpmlib\((CompressedFileNames|FileDigests|PayloadFilesHavePrefix|PayloadIsXz)\).*",
        r"rtld\(GNU_HASH\)|/bin/sh|findutils",
    ]
    needs = query("--requires")
    assert [need for need in needs if not re.fullmatch("|".join(allowed), need)] == []
    assert "libc.so.6()(64bit)" in needs
    offers = r"jobcache\b[ (].*|libjobcache.*|(cmake|pkgconfig)\(jobcache\).*"
    assert [offer for offer in query("--provides") if not re.fullmatch(offers, offer)] == []
    for line in query("--qf", "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES}\n]"):
        assert re.fullmatch(r"(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--) root /usr/.*jobcache.*", line)


def test_the_deb_asks_only_for_glibc_and_libgcc():
    fields = output_of("dpkg-deb", "-f", package("jobcache_*.deb"), "Depends", "Recommends")
    assert fields == "Depends: libc6 (>= 2.28), libgcc-s1 | libgcc1\n"
