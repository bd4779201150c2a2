"""Chromium, and what a person would do and see in it."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from support.daemon import wait_until

QUIET = "headless disable-gpu disable-background-networking disable-component-update".split()


class Browser(webdriver.Chrome):
    def __init__(self, profile):
        chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
        assert chromium and driver, "install chromium-driver"
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in [*QUIET, f"user-data-dir={profile}"] + ["no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(f"--{flag}")
        super().__init__(service=Service(driver), options=options)

    def resize(self, width, height=700):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def prefer(self, colours):
        wish = {"name": "prefers-color-scheme", "value": colours}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [wish]})

    def press(self, *keys):
        ActionChains(self).send_keys(*keys).perform()

    def value(self, expression):
        return self.execute_script(f"return {expression}")

    def shown(self, selector):
        """The text of each such element that can be seen."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.textContent.trim())"""
        return self.execute_script(script, selector)

    def wait_for(self, selector, text):
        wait_until(lambda: text in " ".join(self.shown(selector)), f"{text!r} in {selector}")

    def follow(self, selector):
        """Goes to a link by the keyboard."""
        target = self.execute_script("return document.querySelector(arguments[0]).href", selector)
        self.find_element("css selector", selector).send_keys("\n")
        ready = "document.readyState == 'complete' && location.href"
        wait_until(lambda: self.value(ready) == target, target)
