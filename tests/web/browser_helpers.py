"""Starts the editing page's server and a browser. The benchmark and the docs use this too."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]


@contextmanager
def start_server(*arguments, store=None, has_segmentation_model=False):
    """Yield the page's URL, and kill the server on exit. `store` defaults to an empty directory."""
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "caffe_intrinsic", "edit", "--no-browser"]
        command += ["--store", store or f"{directory}/store", *arguments]
        environment = dict(os.environ)
        if not has_segmentation_model:
            environment["HF_HUB_CACHE"] = f"{directory}/empty"
        with subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                yield server.stdout.readline().strip()
            finally:
                server.kill()


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


def wait_until_idle(page):
    page.wait_for_selector("body[aria-busy=false]")


def to_screen_position(page, x, y):
    """Return the viewport coordinates of a pixel of the photo."""
    box = page.locator("#frame").bounding_box()
    scale = box["width"] / int(page.text_content("#size").split()[0])
    return box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale


def click(page, x, y):
    page.mouse.click(*to_screen_position(page, x, y))
    wait_until_idle(page)


def drag(page, start, *points):
    page.mouse.move(*to_screen_position(page, *start))
    page.mouse.down()
    for point in points:
        page.mouse.move(*to_screen_position(page, *point), steps=3)
    page.mouse.up()
    wait_until_idle(page)


def open_photo(page, path):
    page.set_input_files("#photo-file", path)
    wait_until_idle(page)


def choose_option(page, name):
    """Check a radio button, such as a tool or a layer."""
    page.get_by_role("radio", name=name, exact=True).check()
    wait_until_idle(page)


def choose_colour(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    wait_until_idle(page)


def download(page, button="#export"):
    """Click `button`, and return the path of the file that it saves."""
    with page.expect_download() as started:
        page.click(button)
    return started.value.path()
