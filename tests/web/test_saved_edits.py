"""No edit is lost to other tabs, other photos, a reload or a restart. In a real browser."""

import shutil

import numpy as np
import pytest
from browser_helpers import (
    choose_colour,
    choose_option,
    click,
    open_photo,
    start_server,
    to_screen_position,
    wait_until_idle,
)
from page_helpers import (
    GREEN,
    GREEN_POINT,
    RED,
    RED_POINT,
    is_blue,
    needs_chromium,
    open_tab,
    read_export,
    read_preview,
    write_tiles,
)
from playwright.sync_api import expect

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def url(store):
    with start_server("--model", "unet-small", store=store) as address:
        yield address


@pytest.fixture
def tiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tiles("tiles.png")


@pytest.fixture
def page(context, url, tiles):
    page = open_tab(context, url)
    open_photo(page, "tiles.png")
    return page


def test_undo_and_redo_survive_a_reload(page, tiles):
    click(page, *GREEN_POINT)
    choose_colour(page, "Red")
    edited = read_preview(page)
    page.reload()
    np.testing.assert_array_equal(read_preview(page), edited)
    page.keyboard.press("Control+z")
    wait_until_idle(page)
    np.testing.assert_array_equal(read_export(page), tiles)
    page.reload()
    wait_until_idle(page)
    page.get_by_label("Redo").click()
    np.testing.assert_array_equal(read_preview(page), edited)


def test_a_drag_or_a_run_of_key_presses_is_one_undo_step(page):
    slider = page.locator("#shadows")
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=6)
    page.mouse.up()
    dragged_value = slider.input_value()
    assert float(dragged_value) == pytest.approx(0.5, abs=0.02)
    for _ in range(5):
        page.keyboard.press("ArrowRight")
        wait_until_idle(page)
    assert float(slider.input_value()) == pytest.approx(float(dragged_value) + 0.05)
    for expected_value in (dragged_value, "0"):
        page.click("#undo")
        expect(slider).to_have_value(expected_value)
    expect(page.locator("#undo")).to_be_disabled()


def test_two_tabs_keep_each_others_edits(page, context):
    other = open_tab(context, page.url)
    other.route("**/api/photos/*", lambda route: None)  # it does not learn of the first tab's edit
    click(page, *RED_POINT)
    choose_colour(page, "Blue")
    click(other, *GREEN_POINT)
    choose_colour(other, "Blue")
    for tab in (page, other):
        expect(tab.locator("#regions button")).to_have_count(2)
        expect(tab.locator("#command span", has_text="--recolour")).to_have_count(2)
        result = read_export(tab)
        assert is_blue(result[RED]).mean() > 0.99 and is_blue(result[GREEN]).mean() > 0.99
    other.close()


def test_six_photos_keep_their_edits_until_they_are_deleted(page, store):
    names = [f"photo {index}.png" for index in range(1, 7)]
    for index, name in enumerate(names, 1):
        write_tiles(name)
        open_photo(page, name)
        expect(page.locator("#shadows")).to_have_value("0")
        page.fill("#shadows", str(index / 10))
    for index, name in enumerate(names, 1):
        page.get_by_label("Recent photos").click()
        page.get_by_role("link", name=name).click()
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator("#command")).to_contain_text(f"--soften-shadows {index / 10} ")
    open_photo(page, shutil.copy(names[0], "renamed.png"))
    expect(page.locator("#shadows")).to_have_value("0.1")

    photo_directory = store / page.url.partition("#")[2]
    assert photo_directory.is_dir()
    page.get_by_label("Recent photos").click()
    expect(page.get_by_role("link").first).to_contain_text("renamed.png")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete renamed.png").click()
    expect(page.get_by_role("link", name="renamed.png")).to_have_count(0)
    assert not photo_directory.exists()
    open_photo(page, "renamed.png")
    expect(page.locator("#shadows")).to_have_value("0")


def test_a_loading_photo_receives_no_stroke_from_the_previous_one(page):
    write_tiles("next.png")
    choose_option(page, "Marks")
    page.mouse.move(*to_screen_position(page, 150, 30))
    page.mouse.down()
    page.mouse.move(*to_screen_position(page, 150, 100))
    held_routes = []
    page.route("**/api/photos?*", lambda route: held_routes.append(route))
    with page.expect_request("**/api/photos?*"):
        page.set_input_files("#photo-file", "next.png")
    expect(page.locator("#stage")).to_have_attribute("inert", "")
    held_routes[0].continue_()
    expect(page.locator("#name")).to_have_text("next.png")
    wait_until_idle(page)
    page.mouse.up()
    wait_until_idle(page)
    expect(page.locator("#clear-marks")).to_be_disabled()
    expect(page.locator("#undo")).to_be_disabled()


def test_a_change_that_was_not_sent_survives_a_reload(page):
    page.route("**/change?*", lambda route: route.abort())
    page.fill("#shadows", "0.7")
    wait_until_idle(page)
    page.goto("about:blank")
    page.unroute("**/change?*")
    page.go_back()
    expect(page.locator("#command")).to_contain_text("--soften-shadows 0.7")


def test_a_restart_is_explained_and_loses_no_edit(context, tiles, tmp_path):
    arguments = "tiles.png", "--model", "unet-small"
    with start_server(*arguments, store=tmp_path / "store") as url:
        page = open_tab(context, url)
        click(page, *RED_POINT)
        choose_colour(page, "Blue")
        edited = read_export(page)
    page.evaluate("""() => {  // a change that the killed server cannot receive
        const slider = Object.assign(document.querySelector("#shadows"), { value: 0.5 });
        slider.dispatchEvent(new Event("input"));
    }""")
    dialog = page.get_by_role("alertdialog")
    expect(dialog).to_contain_text("The editor has stopped")
    with start_server(*arguments, store=tmp_path / "store") as new_url:
        expect(dialog).to_contain_text("The editor was restarted")
        new_page = open_tab(context, new_url)
        expect(dialog).to_be_hidden()
        for tab in (page, new_page):
            expect(tab.locator("#command")).to_contain_text("--soften-shadows 0.5")
        assert page.url == new_url
        new_page.click("#undo")
        wait_until_idle(new_page)
        np.testing.assert_array_equal(read_export(new_page), edited)
