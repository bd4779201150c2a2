"""Nobody gets in by default: tokens, sessions, signing in, and where the server may listen."""

import contextlib
import hashlib
import http.server
import json
import os
import re
import stat
import threading
import urllib.parse

import pytest
import yaml
from selenium.webdriver import Keys

from support.browser import Browser
from support.command import jobcache
from support.daemon import wait_until
from support.serving import Server, token_grant

ALL = token_grant("admin", ["*"], results=True)
ALICE = {"users": ["alice"], "minions": ["*"], "results": True}


@contextlib.contextmanager
def salt_api():
    """Answers /login as tests/live/test_console_sign_in.py sees salt-api do. Gives its URL, and
    the forms that it got. Every user's password is their name backwards."""
    forms = []

    class Login(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            forms.append(form := dict(urllib.parse.parse_qsl(body)))
            right = self.path == "/login" and form["password"] == form["username"][::-1]
            login = {"token": "salts-own-token", "user": form["username"], "perms": []}
            self.send_response(200 if right else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"return": [login]}).encode() if right else b"<html>")

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Login) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", forms
        finally:
            server.shutdown()


def test_without_settings_only_the_printed_link_gets_in(master, serve):
    server = serve(master.url)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{64}", server.link)
    for path in ["/", "/jobs/own", "/metrics", "/api/v1/jobs", "/api/v1/openapi.json", "/?token=1"]:
        for token in ["", "wrong"]:
            refused = server.get(path, token)
            assert refused.status == 401 and "web1" not in refused.text

    entered = server.get(f"/?token={server.token}", "")
    assert (entered.status, entered.headers["Location"]) == (303, "/")
    assert "HttpOnly" in entered.headers["Set-Cookie"] and server.token not in entered.cookie
    assert len(server.get("/api/v1/jobs", "", Cookie=f"other=1; {entered.cookie}").rows) == 2
    assert server.log.read_text().count(server.token) == 1

    old = server.token
    server.stop()
    assert server.process.returncode == 0
    server.start()
    assert server.get("/api/v1/jobs", old, Cookie=entered.cookie).status == 401


def test_with_grants_there_is_no_token_of_the_run(master, serve):
    for access in [[ALL], []]:
        server = serve(master.url, access=access)
        assert "token" not in server.link
        assert server.ask("jobs", "admin").status == (200 if access else 401)
        assert server.ask("jobs", ALL["token_sha256"]).status == 401
        assert server.get("/?token=admin").status == 401


def test_a_grant_that_would_stop_the_server_fails_the_check_of_the_configuration(master, tmp_path):
    entry = jobcache("new-token", "ci").stdout
    for minions, status in [("[]", 2), ("['web*']", 0)]:
        settings = f"master_job_cache: jobcache\njobcache.url: {master.url}\n"
        (tmp_path / "master").write_text(settings + entry.replace("[]", minions))
        checked = jobcache("-c", tmp_path, "salt-config", "--check")
        complaint = "grant 1 of jobcache.access: minions must be given, such as ['web*']"
        assert (complaint in checked.stderr) == (status == 2), checked.stderr
        assert status == 0 or checked.returncode == status


def test_a_new_token_works_with_the_entry_that_is_printed(master, serve):
    printed = jobcache("new-token", "ci: web").stdout
    (token,) = re.findall(r"JOBCACHE_TOKEN=(\S+)", printed)
    (entry,) = yaml.safe_load(printed)["jobcache.access"]
    assert entry["token_sha256"] == hashlib.sha256(token.encode()).hexdigest()
    assert (entry["name"], entry["minions"], entry["results"]) == ("ci: web", [], False)
    assert token not in jobcache("new-token", "ci: web").stdout
    server = serve(master.url, access=[entry | {"minions": ["*"], "results": True}])
    assert server.ask("jobs", token).status == 200


@pytest.mark.parametrize(
    "settings, complaint",
    [
        ({"serve": {"user_header": "X-User"}}, "only on a Unix socket"),
        ({"serve": {"tls_cert": "/a.pem"}}, "given together"),
        ({"serve": {"tls_cert": "/no/a.pem", "tls_key": "/no/b.pem"}}, "cannot read /no/a.pem"),
        ({"serve": {"tls_cert": __file__, "tls_key": __file__}}, "must be PEM files"),
        ({"serve": {"sesion": "1h"}}, "unknown key 'sesion'"),
        ({"access": ALL}, "a list of grants"),
        ({"access": [ALL | {"result": False}]}, "unknown key 'result'"),
        ({"access": [ALL | {"results": "no"}]}, "True or False"),
        ({"access": [ALL | {"minions": []}]}, "minions must be"),
        ({"access": [ALL | {"token_sha256": "the-token-itself"}]}, "64 digits"),
        ({"access": [ALL | {"users": ["alice"]}]}, "or for users"),
        ({"access": [{"minions": "*"}]}, "or for users"),
        ({"access": [ALL, ALL | {"name": "other"}]}, "another than that of 'admin'"),
        ({"salt_api": "no URL"}, "must be like https://"),
        ({"listen": "4580"}, "write it like"),
    ],
)
def test_a_wrong_setting_stops_the_server_and_is_named(master, tmp_path, settings, complaint):
    server = Server(tmp_path, master.url, **settings)
    with pytest.raises(RuntimeError, match=complaint):
        server.start()
    assert server.process.returncode == 2 and "the-token-itself" not in server.log.read_text()


def test_an_address_beyond_loopback_needs_tls(master, tmp_path):
    # Only 127.* and ::1 count as loopback. This one would expose nothing if the check failed.
    with pytest.raises(RuntimeError, match="is not loopback, so it needs TLS"):
        Server(tmp_path, master.url, listen="[::ffff:127.0.0.1]:0").start()


def test_it_speaks_tls_and_the_command_checks_the_certificate(master, serve, certificates):
    tls = {"tls_cert": str(certificates.certificate), "tls_key": str(certificates.key)}
    server = serve(master.url, serve=tls, ca=certificates.ca)
    assert server.link.startswith("https://")
    assert "; Secure" in server.sign_in(token=server.token).headers["Set-Cookie"]
    assert server.command_line("status", "both").returncode == 0
    server.ca = None
    untrusted = server.command_line("wait", "both")
    assert untrusted.returncode == 2 and "SSL_CERT_FILE" in untrusted.stderr


def test_a_proxy_names_the_user_on_a_unix_socket_and_no_grant_is_no_access(master, serve, tmp_path):
    path = tmp_path / "s.sock"
    settings = {"access": [ALICE], "serve": {"user_header": "X-Forwarded-User"}}
    server = serve(master.url, listen=f"unix:{path}", **settings)
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o660
    for user, status in [("alice", 200), ("bob", 403), ("alice, bob", 401), ("", 401)]:
        assert server.get("/api/v1/jobs", X_Forwarded_User=user).status == status
    assert "user alice from unix read /api/v1/jobs" in server.log.read_text()
    server.kill()
    assert server.start().get("/api/v1/jobs", X_Forwarded_User="alice").status == 200

    on_port = serve(master.url, access=[ALICE])
    assert on_port.get("/api/v1/jobs", X_Forwarded_User="alice").status == 401


def test_a_salt_user_signs_in_and_out(master, serve):
    with salt_api() as (url, forms):
        server = serve(master.url, access=[ALICE], salt_api={"url": url, "eauth": "ldap"})
        page = server.get("/jobs/both?a=<b>")
        assert page.status == 401 and "value='/jobs/both?a=&#60;b&#62;'" in page.text
        assert server.sign_in(user="alice", password="wrong&=").status == 401
        assert forms == [{"username": "alice", "password": "wrong&=", "eauth": "ldap"}]
        assert server.sign_in(user="alice", password="").status == 401 and len(forms) == 1
        without_grant = server.sign_in(user="carol", password="lorac")
        assert without_grant.status == 403 and "Set-Cookie" not in without_grant.headers
        entered = server.sign_in(user="alice", password="ecila", next="/jobs/both")
    assert entered.headers["Location"] == "/jobs/both"
    assert server.get("/api/v1/show?jid=both", Cookie=entered.cookie).status == 200
    assert server.sign_in(user="alice", password="ecila").status == 502

    assert server.request("POST", "/sign-out", Cookie=entered.cookie).status == 303
    assert server.get("/api/v1/jobs", Cookie=entered.cookie).status == 401
    log = server.log.read_text()
    assert "user alice from 127.0.0.1 read /api/v1/show?jid=both" in log
    for secret in ["ecila", "wrong&", "salts-own-token"]:
        assert secret not in log + str(entered.headers)


def test_failed_sign_ins_are_slowed_for_that_user_alone(master, serve):
    with salt_api() as (url, forms):
        server = serve(master.url, access=[ALICE], salt_api=url)

        def guess():
            return server.sign_in(user="Bob", password="guess")

        slowed = wait_until(lambda: (reply := guess()).status == 429 and reply, "a pause")
        assert int(slowed.headers["Retry-After"]) >= 1 and 3 <= len(forms) < 10
        assert server.sign_in(user="alice", password="ecila").status == 303


def test_a_session_expires(master, serve):
    server = serve(master.url, access=[ALL], serve={"session": "200ms"})
    cookie = server.sign_in(token="admin").cookie
    wait_until(lambda: server.get("/api/v1/jobs", Cookie=cookie).status == 401, "its end")


def test_another_site_can_neither_post_nor_be_led_to(master, serve):
    server = serve(master.url, access=[ALL])
    for origin in [{"Sec_Fetch_Site": "same-site"}, {"Origin": "https://other.example"}]:
        assert server.request("POST", "/sign-in", body="token=admin", **origin).status == 403
    assert server.request("POST", "/sign-in", body="token=admin", Origin=server.url).status == 303
    for elsewhere in ["//other.example", "/\\other.example", "https://other.example", "/\r\nA: b"]:
        assert server.sign_in(token="admin", next=elsewhere).headers["Location"] == "/"
    policy = server.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_in_a_browser_a_shared_link_leads_through_signing_in_to_its_page(master, serve, tmp_path):
    with salt_api() as (url, _), Browser(tmp_path / "profile") as browser:
        server = serve(master.url, access=[ALICE | {"minions": ["web*"]}, ALL], salt_api=url)
        browser.get(f"{server.url}/jobs/both")
        browser.find_element("name", "user").send_keys("alice", Keys.TAB, "wrong", Keys.ENTER)
        wait_until(lambda: browser.shown("[role=alert]"), "the refusal")
        browser.find_element("name", "user").send_keys("alice", Keys.TAB, "ecila", Keys.ENTER)
        wait_until(lambda: "web says" in "".join(browser.shown("main")), "the job")
        assert "outside your grant" in browser.page_source and "db1" not in browser.page_source
        browser.find_element("css selector", "form[action='/sign-out'] button").click()
        wait_until(lambda: browser.shown("h1") == ["Sign in"], "the sign-in page")
        assert browser.get_cookies() == []
