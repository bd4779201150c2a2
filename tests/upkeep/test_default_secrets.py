"""What is masked with no setting, and what stays."""

import gzip
import json
import os
import random
import time

import msgpack
import pytest

import jobcache
from support.inside import Files, searchable
from support.moving import export_of, import_into
from support.paths import DATA
from support.replay import load_returner
from support.stories import a_return, state

MASK, SECRET = "**********", "Zq7-marked-secret"
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----"

# § stands where the secret is.
SECRET_TEXTS = [
    "login password=§ now",
    "PGPASSWORD=§ psql -h db",
    "x --db-password='§' --token § y",
    'Command "x api_key=§" run',
    "@@ -1 +1 @@\n-db_password: §\n+  secret_key = §\n port: 1",
    '+DB_PASS="§"\n+export AWS_SECRET_ACCESS_KEY=§',
    '{"user": "a", "password": "§", "clientSecret": "§"}',
    "{'token': '§'} {db_passwd: §} 'password' => '§'",
    "postgresql://ann:§@db:5432/jobs redis://:§@cache",
    "https://example.com/a?private_token=§&page=2",
    "curl -s -u ann:§ -H 'Authorization: Bearer §' -H 'X-Vault-Token: §' https://example.com",
    "mysql -u root -p§ db; sshpass -p § ssh a",
    "CREATE USER a IDENTIFIED BY '§'; ALTER ROLE a WITH PASSWORD '§'",
    "echo 'ann:§' | chpasswd",
    "<db-password>§</db-password> define('DB_PASSWORD', '§'); bindpw=§",
]
HARMLESS_TEXTS = [
    "mkdir -pv /var/lib/mysql -pv; ssh -p22 a; mysql -P3306 -p db",
    "passwd: files systemd\npasswd: password updated successfully\n/etc/passwd: No such file",
    "+PasswordAuthentication no\n+%admin ALL=(ALL) NOPASSWD: ALL\n+password_file=/etc/pw",
    "syntax error near unexpected token: '}'; Error reading secret: denied",
    "adduser --disabled-password ann; bypass=1; token_ttl=60; PWD=/root; if token == x",
    "password=${PASSWORD} token=$TOKEN secret={{ pillar.x }} use_password=yes password=",
    "http://example.com:8080/a@b ssh://git@example.com:22/a salt://a/b http://[::1]:80/@a",
    "grep -l '-----BEGIN RSA PRIVATE KEY-----' *; -----BEGIN PUBLIC KEY-----\nabc",
]


def held(master):
    return searchable(Files(master.url.removeprefix("file://")))


def stored(master, value, fun="cmd.run", **fields):
    jid = str(random.getrandbits(60))
    master.answer(jid, "a", value, fun=fun, **fields)
    return master.cache.returns(jid)[0]["return"]


def test_passwords_in_texts_are_masked_wherever_they_lie_and_all_else_stays(site):
    master, chance = site(), random.Random(1)
    for text in SECRET_TEXTS + HARMLESS_TEXTS:
        # The search for clues takes 16 bytes at a time, and passes over what has none.
        padding = [chance.randbytes(chance.randrange(40)).hex() for _ in range(2)]

        def shapes(secret):
            told = text.replace("§", secret)
            return [told, told.encode(), [padding[0], {"a": 1.5, "b": [told]}, padding[1]]]

        for sent, right in zip(shapes(SECRET), shapes(MASK)):
            assert stored(master, sent) == right
            assert stored(master, right) == right
    assert SECRET.encode() not in held(master)


def test_a_private_key_is_masked_whatever_the_settings(site):
    master = site(secrets="keep", rules=[{"store": "everything"}])
    tail = "+" + "A1" * 32 + "\n+Zq==\n -----END OPENSSH PRIVATE KEY-----"
    texts = [f"a\n{KEY}\nb", json.dumps(KEY), KEY[:50], KEY.replace("\n", "\n+"), tail]
    assert stored(master, texts) == [f"a\n{MASK}\nb", f'"{MASK}"', MASK, MASK, MASK]


@pytest.mark.parametrize("path", sorted((DATA / "cases/secrets").iterdir()), ids=lambda p: p.stem)
def test_a_reported_leak_is_closed_even_where_secrets_are_kept(site, path):
    master = site(secrets="keep")
    for step in json.loads(path.read_text())["steps"]:
        if "events" in step:
            master.cache.save_events(step["events"])
        else:
            master.cache.save_return(step["load"])
    assert MASK in export_of(master.url) and b"EXAMPLE" not in held(master)


def arguments(secret):
    named = {"__kwarg__": True, "password_file": "/etc/pw", "use_token": True}
    return [
        ("a.b", [named | {"db_password": secret, "headers": {"Cookie": secret}}]),
        ("a.b", [f"api_token={secret}", "saltenv=base"]),
        ("a.b", [f"pwd={secret}", named | {"bindpw": secret, "pwd": secret}]),
        ("state.apply", ["web", {"pillar": {"db": {"a": secret, "b": [secret], "on": True}}}]),
        ("state.apply", [f"pillar={secret}"]),
        ("shadow.set_password", ["ann", secret, "more"]),
        ("mysql.user_create", ["ann", "localhost", secret]),
        ("user.add", ["ann", 1001, f"passwd={secret}"]),
        ("vault.write_secret", ["a/path", {"anything": secret}]),
        ("publish.publish", ["db*", "rabbitmq.add_user", secret]),
        (["test.echo", "sdb.set"], [["a", "b"], ["sdb://a/b", secret]]),
    ]


def test_secret_arguments_are_masked_in_loads_returns_events_and_reports_of_running_jobs(site):
    master = site()
    for number, ((fun, sent), (_, right)) in enumerate(zip(arguments(SECRET), arguments(MASK))):
        master.publish(jid := f"j{number}", ["a", "b"], fun, arg=sent)
        master.answer(jid, "a", fun_args=sent)
        master.cache.save_events([{"tag": jid, "data": {"fun": fun, "arg": sent}}])
        assert master.cache.ask("salt.get_load", jid=jid)[0]["arg"] == right
        assert master.cache.events(tag=jid)[0]["data"]["arg"] == right
        assert stored(master, {"arg": sent, "fun": fun}, "saltutil.find_job")["arg"] == right
        with pytest.raises(jobcache.InvalidError, match="masked"):
            master.cache.ask("retry", jid=jid)
    assert SECRET.encode() not in held(master)


def test_a_result_is_masked_by_its_key_only_where_that_clearly_names_a_secret(site):
    packages = {"passwd": "1:4", "libsecret": "0.2", "1password": "8", "pass": "1", "token": 3}
    assert stored(site(), packages | {"DB_PASSWORD": SECRET}) == packages | {"DB_PASSWORD": MASK}


def test_a_function_that_hands_out_secrets_keeps_its_outcome_unless_told_otherwise(site):
    everything = [{"function": ["pillar.*", "cmd.*"], "store": "everything"}]
    for fun in ["pillar.items", "sdb.get", "state.show_sls", ["test.ping", "vault.read_secret"]]:
        assert "jobcache.secrets" in stored(site(), SECRET, fun)
    for master in (site(secrets="keep"), site(rules=everything)):
        assert stored(master, SECRET, "pillar.items") == SECRET
        assert stored(master, f"password={SECRET}") == f"password={SECRET}"
    assert "jobcache.secrets" in stored(site(rules=everything), SECRET, ["cmd.run", "sdb.get"])


def test_looking_at_a_job_does_not_copy_it(site):
    master = site(secrets="keep")
    for fun in ["runner.jobcache.show", "runner.jobs.lookup_jid", "runner.jobs.print_job"]:
        master.run_runner(fun, fun, {"a": SECRET})
        master.cache.save_events([{"tag": fun, "data": {"fun": fun, "return": SECRET}}])
        assert master.cache.status(fun)[0]["succeeded"] == ["master1"]
    stored(master, SECRET, "saltutil.runner", fun_args=["jobs.lookup_jid", "1"])
    assert SECRET.encode() not in held(master)


def test_a_batchs_events_are_kept_without_the_returns(site):
    def data(**more):
        return {"fun": "cmd.run", "state": {"done": {"a": {"retcode": 1} | more}, "ret": ""}}

    master = site(secrets="keep")
    master.cache.save_events([{"tag": "salt/batch/1/progress", "data": data(ret=SECRET)}])
    assert master.cache.events()[0]["data"] == data()


@pytest.mark.parametrize(
    "settings, others_stay",
    [
        ({"rules": [{"usr": "a", "keep": 5}, {"function": "my.*", "store": "outcome"}]}, True),
        ({"rules": [{"function": "my.*", "stroe": "outcome"}]}, True),
        ({"rules": [{"function": "my.*", "store": "outcomes"}]}, True),
        ({"rules": [{"fuction": "my.*", "store": "outcome"}]}, False),
        ({"rules": {"function": "my.*", "store": "outcome"}}, True),
        ({"rule": [{"function": "my.*", "store": "outcome"}]}, True),
    ],
)
def test_while_rules_are_wrong_only_outcomes_are_kept_wherever_one_may_apply(
    site, settings, others_stay
):
    master = site()
    returner = load_returner(master.url, jobcache=settings)
    returner.returner(a_return("1", "a", SECRET, fun="my.secret"))
    returner.returner(a_return("2", "a", "plain", fun="test.echo"))
    assert SECRET.encode() not in held(master) and master.cache.status("1")[0]["succeeded"] == ["a"]
    assert (master.cache.returns("2")[0]["return"] == "plain") == others_stay


@pytest.mark.parametrize("first", ["mask", "keep"])
def test_masters_that_mask_differently_make_no_conflict_of_a_repeat(site, url, first):
    masters = [site(url, secrets=first), site(url, secrets={"mask": "keep"}.get(first, "mask"))]
    for number, master in enumerate(masters):
        master.now += number
        value = state("a", changes={"diff": f"+password={SECRET}\n+port=1"})
        master.run("state", {"a": value}, "state.apply", arg=[{"pillar": {"a": SECRET}}])
        master.run("pillar", {"a": {"a": SECRET}}, "pillar.items")
        master.run("differs", {"a": f"password={SECRET} {number}"}, "cmd.run")
    statuses = {jid: master.cache.status(jid)[0]["exit_status"] for jid in master.jids()}
    assert statuses == {"state": 0, "pillar": 0, "differs": 1}


def test_an_import_is_masked_and_states_that_differ_only_in_a_secret_stay_two(site):
    plain, copy = site(secrets="keep"), site()
    states = state(f"a token={SECRET}1", False) | state(f"a token={SECRET}2")
    plain.run("j", {"a": states}, "state.apply")
    for _ in range(2):
        import_into(copy.folder, plain.url)
    assert len(copy.cache.returns("j")[0]["return"]) == 2 and SECRET.encode() not in held(copy)
    assert copy.cache.status("j") == plain.cache.status("j")


def differences(sent, kept, path=()):
    if isinstance(sent, dict) and isinstance(kept, dict):
        for key in {*sent, *kept}:
            yield from differences(sent.get(key), kept.get(key), (*path, key))
    elif isinstance(sent, list) and isinstance(kept, list) and len(sent) == len(kept):
        for pair in zip(sent, kept):
            yield from differences(*pair, path)
    elif repr(sent) != repr(kept):
        yield path[-1]


def test_in_all_recordings_the_defaults_change_only_secrets_and_copies(site):
    masking, keeping, found = site(), site(secrets="keep"), set()
    for path in [DATA / "calls-3007.msgpack", *DATA.glob("*.msgpack.gz")]:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            for number, item in enumerate(msgpack.Unpacker(file, strict_map_key=False)):
                for message in item.get("args", [item]):
                    for master in (masking, keeping):
                        if isinstance(message, dict) and {"id", "return"} <= message.keys():
                            master.cache.save_return(message | {"jid": f"{path.name}{number}"})
                        elif isinstance(message, dict):
                            master.cache.save_load(f"{path.name}{number}", message)
                        elif item.get("call") == "event_return":
                            master.cache.save_events(message)
    exports = [export_of(master.url).splitlines() for master in (keeping, masking)]
    assert len(exports[0]) == len(exports[1]) > 700
    for sent, kept in zip(*map(sorted, exports)):
        if sent != kept:
            found |= {*differences(json.loads(sent)["data"], json.loads(kept)["data"])}
    assert found == {"db_password", "workers"}  # The values of one pillar=.


def as_salts(name, file, call):
    """Calls from a function of this name in this file."""
    namespace = {}
    exec(compile(f"def {name}(call): return call()", file, "exec"), namespace)
    return namespace[name](call)


def test_salt_reads_back_the_real_result_or_none_but_never_a_mask(site):
    master = site()
    returner = load_returner(master.url, cachedir=str(master.folder))
    for jid, kwargs in [("peer", {"id": "asker"}), ("plain", {})]:
        returner.save_load(jid, {"fun": "cmd.run", "arg": [], "kwargs": kwargs}, ["a", "b"])
        returner.returner(a_return(jid, "a", f"token={SECRET}", fun="cmd.run"))
        returner.returner(a_return(jid, "b", "harmless", fun="cmd.run"))

    def read(jid, name, file):
        returns = as_salts(name, file, lambda: returner.get_jid(jid))
        return [ret["return"] for ret in returns.values()]

    assert read("peer", "pub_ret", "salt/master.py") == [f"token={SECRET}", "harmless"]
    assert read("peer", "lookup_jid", "salt/runners/jobs.py") == [f"token={MASK}", "harmless"]
    assert read("plain", "get_full_returns", "salt/client/__init__.py") == ["harmless"]
    assert SECRET.encode() not in held(master)

    (folder,) = (master.folder / "jobcache-handover").iterdir()
    returner.clean_old_jobs()
    assert folder.stat().st_mode & 0o77 == 0
    os.utime(folder, (0, time.time() - 301))
    returner.clean_old_jobs()
    assert SECRET.encode() not in searchable(Files(master.folder))
