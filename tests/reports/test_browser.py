"""The report in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from support.stories import state


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "install chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-background-networking disable-component-update".split()
    flags += [f"user-data-dir={tmp_path}/profile"] + ["no-sandbox"] * (os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(service=Service(driver), options=options) as browser:
        yield browser


def test_the_page_works_by_keyboard_fetches_nothing_and_keeps_text_as_text(
    master, hostile, browser, tmp_path
):
    minions = {f"web{number:03}": state("nginx", False) for number in range(200)}
    bad = state(hostile, False, {"diff": hostile}, hostile) | state("c", True, {hostile: hostile})
    master.run("j", minions | {"db": state("pg"), hostile: bad}, "state.apply", user=hostile)
    as_text = hostile.replace("\x01\x1b\uffff", r"\x01\x1b\uffff")

    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()

    def shown(selector):
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.textContent)"""
        return browser.execute_script(script, selector)

    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    for words, section in ((["j"], "#causes"), ([], "#failing")):
        page = tmp_path / f"{len(words)}.html"
        page.write_text(master.command("report", *words).stdout)
        browser.get(page.as_uri())
        assert shown(f"{section} .row b") == ["nginx", as_text] and len(shown("li")) == 202
        assert not browser.find_elements(By.CSS_SELECTOR, "main img, main script")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360

        press("/", "WEB19")  # These are not among the few that the row names.
        assert shown(f"{section} .row b") == ["nginx"] and len(shown("li")) == 10
        press(Keys.ESCAPE, "onerror")
        assert shown(f"{section} .row b") == shown("li") == [as_text]
        press(Keys.ESCAPE, "nginx")
        assert len(shown("li")) == 200

        for _ in range(20):
            if browser.switch_to.active_element.tag_name != "li":
                press(Keys.TAB)
        press(Keys.END, Keys.LEFT, Keys.ENTER)
        assert shown("li") == ["web198"] and shown("#readout")[0].startswith("web198: ")
        press(Keys.ESCAPE)
        row = browser.find_element(By.CSS_SELECTOR, f"{section} .row")
        if not row.get_attribute("open"):
            row.find_element(By.TAG_NAME, "summary").send_keys(Keys.ENTER)
        row.find_element(By.TAG_NAME, "button").send_keys(Keys.ENTER)
        assert shown(f"{section} .row:first-of-type .names span") == list(minions)

        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.get_log("browser") == []  # It would tell of a fetch that was blocked.
