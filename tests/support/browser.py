"""A real Chromium, driven by the chromedriver on PATH. Nothing is downloaded or reported."""

import os
import shutil
import time
from contextlib import contextmanager

import pytest

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
)


def program(*names):
    """The path of the first of these on PATH. Without it a test skips, but never in CI."""
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("TESTS_IN_CI") else pytest.skip)(f"no {names[0]} on PATH")
    return found


@contextmanager
def chromium(profile):
    from selenium import webdriver

    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium-browser", "google-chrome")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * as_root):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
    try:
        yield driver
    finally:
        driver.quit()


def visit(driver, place, view="", *, width=1200, height=900, scheme="light", scripts=True):
    """Open a file or an address as a browser of this size and colour scheme would."""
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
    driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
    driver.get("about:blank")
    driver.get_log("browser"), driver.get_log("performance")
    driver.get((place if isinstance(place, str) else place.as_uri()) + view)


def one(driver, selector):
    return driver.find_element("css selector", selector)


def texts(driver, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
    return driver.execute_script(script, selector)


def listed(driver):
    return texts(driver, ".case .name a")


def press(driver, *keys):
    from selenium.webdriver import ActionChains

    ActionChains(driver).send_keys(*keys).perform()


def until(driver, selector, wanted):
    """Wait until the texts of these elements are this list, or together hold this string."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        found = texts(driver, selector)
        if found == wanted or (isinstance(wanted, str) and wanted in "\n".join(found)):
            return
        time.sleep(0.02)
    raise AssertionError(f"{selector} has {found}, not {wanted!r}")
