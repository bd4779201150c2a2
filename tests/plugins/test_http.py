"""The http sink, fed by `check-plugin` as the shipper feeds it."""

import itertools
import time

import pytest
from support.command import jobcache
from support.daemon import free_port
from support.webhook import Webhook

FAILURES = "failed returns"  # The promise that sends web2 to web5.


def check(url, only=None, **options):
    words = [f"--option={name}={value}" for name, value in options.items()]
    return jobcache("check-plugin", url, *words, *(["--only", only] if only else []))


def minions(hook):
    return [message["minion"] for message in hook.messages()]


def test_each_message_is_a_post_of_its_line_with_an_id_and_the_headers():
    with Webhook() as hook:
        done = check(hook.url + "?key=1", **{"headers.Authorization": "Bearer s3cret"})
        assert done.returncode == 0 and "skipped many processes" in done.stdout
    messages = hook.messages()
    kinds = {message["kind"] for message in messages}
    assert kinds == {"load", "return", "event", "job", "minion"}
    assert len({message["id"] for message in messages}) == len(messages) == len(hook.posts)
    for post, message in zip(hook.posts, messages):
        assert (post.path, post.headers["Authorization"]) == ("/hook/t0ken?key=1", "Bearer s3cret")
        assert post.headers["Content-Type"] == "application/json"
        assert post.headers["Idempotency-Key"] == f'"{message["id"]}"'
        if message["kind"] not in ("event", "minion"):
            assert (message["user"], message["target"]) == ("deploy", "web*")


def test_a_batch_is_lines_in_order_and_a_rate_limit_repeats_none():
    answers = itertools.chain([200, (429, {"Retry-After": "1"})], itertools.repeat(204))
    with Webhook(lambda body: next(answers)) as hook:
        assert check(hook.url, FAILURES, batch=3).returncode == 0
    assert minions(hook) == ["web2", "web3", "web4", "web5"]
    assert [post.body.count("\n") for post in hook.posts] == [3, 1, 1]
    assert hook.posts[0].headers["Content-Type"] == "application/x-ndjson"
    assert hook.posts[2].time - hook.posts[1].time >= 1
    first, refused, again = (post.headers["Idempotency-Key"] for post in hook.posts)
    assert first != refused == again and first.endswith('-3"')


def test_a_lost_reply_or_one_still_in_progress_is_tried_again_with_the_same_id():
    answers = itertools.chain([None, 200, 409], itertools.repeat(200))
    with Webhook(lambda body: next(answers)) as hook:
        assert check(hook.url, FAILURES).returncode == 0
    assert minions(hook) == ["web2", "web3", "web4", "web5"]
    keys = [post.headers["Idempotency-Key"] for post in hook.posts]
    assert keys[0] == keys[1] != keys[2] == keys[3] and len(keys) == 6


@pytest.mark.parametrize("status", [400, 413, 422])
def test_the_one_message_of_a_batch_that_will_never_pass_is_found(status):
    with Webhook(lambda body: status if "odd000002" in body else 200) as hook:
        assert check(hook.url, "awkward", batch=100).returncode == 0
    assert minions(hook) == [f"odd00000{number}" for number in range(8) if number != 2]


@pytest.mark.parametrize("status, cure", [(401, "token"), (404, "the URL"), (307, "redirects")])
def test_a_status_that_blames_no_message_sets_none_aside(status, cure):
    with Webhook(lambda body: (status, {"Location": "/elsewhere"})) as hook:
        done = check(hook.url, "awkward")
    assert done.returncode == 1 and f"HTTP status {status}" in done.stdout and cure in done.stdout
    assert len({(post.path, post.body) for post in hook.posts}) == 1


def test_chat_text_cannot_mention_link_or_leave_its_code_block():
    with Webhook() as hook:
        assert check(hook.url, format="text", batch=4).returncode == 0
    assert all(list(message) == ["text"] for message in hook.messages())
    texts = [message["text"] for message in hook.messages()]
    assert all(text.startswith("```\n") and text.count("`") == 6 for text in texts)
    everything = "".join(texts)
    assert "  web: Port 80 is in use\n" in everything
    assert "&lt;!channel&gt; @\u200ball &lt;b&gt;&amp;" in everything and "<" not in everything


def test_the_option_proxy_is_used():
    with Webhook() as proxy, Webhook() as hook:
        assert check(hook.url, "finished", proxy=f"http://127.0.0.1:{proxy.port}").returncode == 0
    assert {post.path for post in proxy.posts} == {hook.url} and not hook.posts


def test_https_checks_the_certificate(certificates):
    with Webhook(tls=certificates) as hook:
        for url, options in [
            (hook.url, {}),
            (hook.url.replace("127.0.0.1", "localhost"), {"ca_file": certificates.ca}),
        ]:
            assert "ca_file" in check(url, "finished", **options).stdout and not hook.posts
        assert check(hook.url, "finished", ca_file=certificates.ca).returncode == 0
    assert hook.messages()[0]["data"]["missing"] == ["web3"]


def test_a_server_that_is_down_or_silent_is_named():
    assert "check the server" in check(f"http://127.0.0.1:{free_port()}", "finished").stdout
    delays = iter([2, 0])
    with Webhook(lambda body: time.sleep(next(delays, 0)) or 200) as hook:
        assert check(hook.url, "finished", timeout=1).returncode == 0
        assert next(delays, None) is None


@pytest.mark.parametrize(
    "url, options, cause",
    [
        ("http://", {}, "malformed"),
        ("http:///hook", {}, "malformed"),
        ("https://127.0.0.1:port/", {}, "malformed"),
        (None, {"bach": 5}, "unknown option 'bach'"),
        (None, {"batch": 0}, "the option batch must be"),
        (None, {"proxy": "http://u:s3cret@127.0.0.1:port"}, "the option proxy must be"),
        (None, {"format": "xml"}, "the option format must be"),
        (None, {"headers.X": "s3cret\r\nY: z"}, "the option headers.X must be"),
    ],
)
def test_a_wrong_url_or_option_is_named(url, options, cause):
    with Webhook() as hook:
        done = check(url or hook.url, **options)
    assert done.returncode == 2 and cause in done.stderr and "s3cret" not in done.stderr
    assert not hook.posts
