"""The console and a saved report, in Chromium."""

import sys

import pytest
from selenium.webdriver import Keys

from support.browser import Browser
from support.command import output_of
from support.daemon import wait_until
from support.paths import BUILD, ROOT
from support.redis import Redis
from support.serving import Server
from support.stories import Master, state


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.resize(360)  # A phone.
    chromium.prefer("light")
    chromium.get_log("browser")
    yield chromium
    chromium.get("about:blank")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A server of the demo's fleet."""
    folder = tmp_path_factory.mktemp("demo")
    url, env = f"file://{folder}/jobs", {"PYTHONPATH": f"{BUILD}/lib/jobcache/python"}
    output_of(sys.executable, ROOT / "tools/demo.py", url, "--minions=60", "--days=0.5", env=env)
    with Server(folder / "server", url) as server:
        yield server


def assert_in_order(browser):
    """It fits the screen, and nothing was blocked or went wrong."""
    assert browser.value("document.documentElement.scrollWidth") <= 360
    wide = "[...document.querySelectorAll('.scroll')].some((t) => t.scrollWidth > t.clientWidth)"
    assert not browser.value(wide) and browser.get_log("browser") == []


def test_the_keyboard_leads_from_the_fleet_to_a_cause_a_minion_and_a_job(demo, browser):
    browser.get(demo.link)
    assert browser.shown("h1") == ["60 minions: 6 failing, 3 silent, 4 drifted"]
    assert browser.shown("#failing .row b")[-1] == "nginx"  # It only follows from another.
    assert len(browser.shown("#silent tbody tr")) == 3 and browser.shown("#outcomes svg")
    browser.wait_for("#live", "Live")
    assert_in_order(browser)

    browser.follow("#top a[href='/failures']")
    browser.press("/", "web")
    browser.wait_for("h1", "1 cause of")
    assert browser.current_url.endswith("?minion=web")
    assert browser.shown(".row b") == ["nginx-config-test", "nginx"]
    assert 'unknown directive "http3"' in browser.shown("pre")[0]
    assert_in_order(browser)

    browser.follow(".row a[href^='/failures/']")
    assert browser.shown("h1") == ["nginx-config-test"]
    assert browser.shown("#minions td:first-child") == ["web016.ams", "web040.ams"]
    assert_in_order(browser)

    browser.follow("#minions td a")
    assert browser.shown("h1") == ["web016.ams"]
    assert browser.shown("#troubles .row b") == ["nginx-config-test", "nginx"]
    assert browser.shown("#difference td b") == ["nginx-config-test", "nginx"]
    assert {"failed", "succeeded"} == set(browser.shown("#runs .pill"))
    assert_in_order(browser)

    browser.follow("#runs td a")
    assert "nginx-config-test" in browser.shown("#causes b")
    assert browser.shown("#retry pre")[0].startswith("salt ")
    assert_in_order(browser)


def test_lists_are_filtered_and_paged_by_links_that_can_be_shared(demo, browser):
    browser.get(demo.link)
    browser.follow("#top a[href='/minions']")
    assert len(browser.shown("tbody tr")) == 50
    browser.follow(".pager a")
    assert browser.shown(".pager span") == ["51 to 60 of 60 minions"]
    assert_in_order(browser)

    browser.follow("#top a[href='/jobs']")
    first = browser.shown("tbody tr")
    browser.follow(".pager a")
    assert len(first) == 50 and "cursor=" in browser.current_url
    browser.press("/", "runner.*", Keys.ENTER)
    browser.wait_for("tbody tr:only-child", "runner.state.orchestrate")
    assert_in_order(browser)
    browser.follow("tbody a")
    browser.follow("header a")
    assert browser.shown("#steps td:first-child") == ["deploy-api", "deploy-worker", "deploy-web"]
    assert_in_order(browser)


def test_the_stores_health_is_shown_in_the_readers_colours(demo, browser):
    browser.get(demo.link)
    browser.follow("#top a[href='/health']")
    assert browser.shown("h1") == ["The store answers, and nothing waits"]
    assert "state.apply" in browser.shown("#room td")
    assert_in_order(browser)
    light = browser.value("getComputedStyle(document.body).backgroundColor")
    browser.prefer("dark")
    assert browser.value("getComputedStyle(document.body).backgroundColor") != light


def test_a_job_fills_in_and_the_reader_keeps_their_place(master, browser, tmp_path):
    master.publish("j", ["a", "b", "c", "d"], "state.apply")
    master.answer("j", "a", state("late", changes={"diff": "+1"}))
    master.answer("j", "b", state("one", False, comment="no disk"))
    with Server(tmp_path, master.url) as server:
        browser.get(server.link)
        browser.get(f"{server.url}/jobs/j")
        assert browser.shown("#out li") == ["c", "d"]
        browser.find_element("id", "filter").send_keys("*")
        browser.find_element("css selector", "#causes summary").send_keys(Keys.ENTER)  # Folds it.
        place = "[document.activeElement.textContent, document.activeElement.parentNode.open]"
        before = browser.value(place)

        master.answer("j", "c", state("another", False, comment="no unit"))
        browser.wait_for("#causes b", "another one")
        assert browser.shown("#out li") == ["d"]
        assert browser.value(place) == before and not before[1]
        assert browser.value("document.getElementById('filter').value") == "*"


def test_the_minions_of_a_job_are_paged_and_a_filter_counts_alike_everywhere(
    master, browser, tmp_path
):
    master.publish("j", [f"m{number:03}" for number in range(100)], "state.apply")
    for minion, error in [("m000", "no disk"), ("m001", "no unit")]:
        master.answer("j", minion, state("x", False, comment=error), 2)
    with Server(tmp_path, master.url) as server:
        browser.get(server.link)
        browser.get(f"{server.url}/jobs/j")
        browser.follow("#out .pager a")
        assert browser.shown("#out .pager span") == ["61 to 98 of 98"]
        assert browser.shown("#out li")[-1] == "m099"

        browser.press("/", "m0?1", Keys.ENTER)
        browser.wait_for("#out h3", "9 missing")
        assert browser.shown(".tiles b") == ["1", "9", "0"]
        assert browser.shown("#causes pre") == ["no unit"]
        assert browser.shown("h1") == ["Incomplete: 98 of 100 minions missing, 2 failed"]
        browser.find_element("css selector", "#retry button").send_keys(Keys.ENTER)
        wait_until(lambda: browser.shown("#retry .done"), "the command to be copied")
        assert_in_order(browser)

        master.now += 600
        master.cache.expire(keep="1m")
        browser.wait_for("h1", "Not found")


def test_a_page_says_when_the_store_or_the_server_is_away(browser, tmp_path):
    with Redis() as redis:
        Master(redis.url).run("j", {"a": True})
        with Server(tmp_path, redis.url) as server:
            browser.get(server.link)
            browser.get(f"{server.url}/jobs/j")
            browser.wait_for("#live", "Live")
            redis.daemon.stop()
            browser.wait_for("#live", "The store is away")
        browser.wait_for("#live", "The server is away")
    assert browser.shown("h1") == ["Succeeded on 1 minion"] and browser.shown(".stale main")


def test_a_minions_text_stays_text_on_every_screen(master, hostile, browser, tmp_path):
    bad = state(hostile, False, {"stderr": hostile}, hostile) | state("c", True, {hostile: hostile})
    master.run(hostile, {hostile: bad}, "state.apply", user=hostile, tgt=hostile)
    with Server(tmp_path, master.url) as server:
        browser.get(server.link)
        for link in ["#failing .first a[href^='/failures/']", "#minions td a", "#runs td a", ""]:
            assert "<img src=x" in browser.shown("main")[0] and not browser.shown("main img")
            assert_in_order(browser)
            browser.follow(link or "#top a[href='/jobs']")
        assert "<img src=x" in browser.shown("tbody")[0] and not browser.shown("main img")


def test_a_saved_page_fetches_nothing_and_its_filter_leaves_only_that_minions_errors(
    master, hostile, browser, tmp_path
):
    runs = {f"web{n:03}": state("nginx", False, comment=f"pid {1000 + n % 2}") for n in range(200)}
    runs |= {"db": state("pg"), "odd": state(hostile, False, {"stderr": hostile}, hostile)}
    master.run("j", runs, "state.apply")
    as_text = hostile.replace("\x01\x1b\uffff", r"\x01\x1b\uffff")
    for words, section in ((["j"], "#causes"), ([], "#failing")):
        page = tmp_path / f"{len(words)}.html"
        page.write_text(master.command("report", *words).stdout)
        browser.get(page.as_uri())
        assert browser.shown(f"{section} b") == ["nginx", as_text]
        assert not browser.shown("main img, main script")

        browser.press("/", "WEB199")
        assert browser.shown(f"{section} b") == ["nginx"]
        assert set(browser.shown("li, .minion")) == {"web199"}
        assert browser.shown(f"{section} pre") == ["pid 1001"]
        browser.press(Keys.ESCAPE, "onerror")
        assert browser.shown(f"{section} b") == [as_text]
        assert browser.value("performance.getEntriesByType('resource')") == []
        assert_in_order(browser)
