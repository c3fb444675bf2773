"""The editing page in Chromium, from an action to the frame that shows its result."""

import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, Page
from timing import Timing, format_row, make_test_image

from caffe_intrinsic.editing.segmentation import get_model_status

sys.path.append(str(Path(__file__).parents[1] / "tests/web"))
from browser_helpers import (
    choose_option,
    click,
    drag,
    launch_chromium,
    start_server,
    wait_until_idle,
)

# Timed inside the page, so that the browser's remote control does not count.
_TIMING_SCRIPT = """
    for (const type of ["input", "pointerup"]) {
        addEventListener(type, () => {
            window.startTime = performance.now();
            window.frameTimes = [];
        }, true);
    }
    document.addEventListener("load", ({ target }) => target.id === "after" &&
        requestAnimationFrame(() => frameTimes.push(performance.now() - startTime)), true);
"""
SLIDERS = ("Tolerance", "Lift shadows", "Remove cast", "Remove gloss", "Keep detail")
REPEAT_COUNT = 7


def _time_action(
    page: Page, label: str, action: Callable[[int], object], repeat_count: int = REPEAT_COUNT
) -> Iterator[str]:
    """Yield the time to the first frame and, if that was a draft, to the frame that replaces it."""
    runs = []
    for count in range(1, repeat_count + 1):
        action(count)
        wait_until_idle(page)
        page.evaluate("() => new Promise((resolve) => setTimeout(resolve, 50))")
        runs.append(page.evaluate("frameTimes"))
    for suffix, times in zip(("", ", until sharp"), zip(*runs, strict=False), strict=False):
        yield format_row(f"{label}{suffix}", Timing(statistics.median(times) / 1000))


def _open_page(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(120_000)
    page.add_init_script(_TIMING_SCRIPT)
    page.goto(url)
    wait_until_idle(page)
    return page


def run_benchmarks(
    temporary_directory: Path, width: int = 6000, height: int = 4000
) -> Iterator[str]:
    photo = temporary_directory / "photo.jpg"
    Image.fromarray(make_test_image(width, height)).save(photo, quality=92)

    def time_action(label: str, action: Callable[[int], object], *repeats: int) -> Iterator[str]:
        return _time_action(page, f"Page, {width * height / 1e6:.0f} MP: {label}", action, *repeats)

    def open_photo(_: int) -> None:
        page.set_input_files("#photo-file", photo)

    def click_floor(count: int) -> None:
        click(page, count * width // 10, height * 0.95)

    def move_slider(name: str, count: int) -> None:
        page.get_by_role("slider", name=name).fill(str(count / 10))

    def draw_stroke(count: int) -> None:
        drag(page, (count * width // 10, height * 0.95), (count * width // 10, height * 0.75))

    with launch_chromium() as browser:
        with start_server() as url:
            page = _open_page(browser, url)
            yield from time_action("first decomposition", open_photo, 1)
            yield from time_action("a click", click_floor)
            swatches = page.locator("#swatches button[value]")
            yield from time_action("a colour", lambda count: swatches.nth(count % 6).click(), 5)
            for name in SLIDERS:  # each with the recoloured region, and no other slider
                yield from time_action(f"the slider {name}", partial(move_slider, name))
                page.get_by_label("Undo").click()
                wait_until_idle(page)
            choose_option(page, "Brush")
            yield from time_action("a brush stroke", draw_stroke)
            choose_option(page, "Marks")
            yield from time_action("a mark", draw_stroke)
        if get_model_status() != "ready":
            print("Object selection is skipped: run caffe-intrinsic setup-segment", file=sys.stderr)
            return
        with start_server(has_segmentation_model=True) as url:
            page = _open_page(browser, url)
            open_photo(0)
            wait_until_idle(page)
            yield from time_action("the first object, clicked at once", click_floor, 1)
            yield from time_action("another object", lambda count: click_floor(count + 1))
