"""Selecting, editing and exporting, in a real browser."""

import shlex
import shutil
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
import skimage.data
from browser_helpers import (
    choose_colour,
    choose_option,
    click,
    download,
    drag,
    open_photo,
    start_server,
    wait_until_idle,
)
from helpers import run_cli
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
from PIL import Image
from playwright.sync_api import expect

from caffe_intrinsic import Decomposition
from caffe_intrinsic.editing.segmentation import download_model
from caffe_intrinsic.images.colour import encode_srgb
from caffe_intrinsic.images.read import read_image

pytestmark = needs_chromium
IMAGE_NAME = "it's <img src=x> & more.png"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with start_server(store=tmp_path_factory.mktemp("my edits") / "the store") as address:
        yield address


@pytest.fixture
def tiles(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tiles(IMAGE_NAME)


@pytest.fixture
def page(context, url, tiles):
    page = open_tab(context, url)
    open_photo(page, IMAGE_NAME)
    return page


def run_shown_command(page):
    """Run the page's command in an empty directory, and return its words."""
    wait_until_idle(page)
    words = shlex.split(page.text_content("#command"))
    Path("elsewhere").mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("elsewhere")
        run_cli(*words[1:])
    return words


def assert_command_repeats_export(page):
    words = run_shown_command(page)
    assert Path("elsewhere", words[-1]).read_bytes() == download(page).read_bytes()
    return words


def test_a_click_and_a_colour_change_one_material_of_the_export(page, tiles):
    expect(page.locator("#name")).to_have_text(IMAGE_NAME)
    click(page, *RED_POINT)
    choose_colour(page, "Blue")
    preview, result = read_preview(page), read_export(page)
    changed = (result != tiles).any(2)
    assert is_blue(result[RED]).mean() > 0.99
    changed[38:162, 28:132] = False
    assert not changed.any() and np.abs(preview - result).mean() < 1.5


def test_the_shown_command_repeats_the_export_from_another_directory(page, tiles):
    Image.fromarray(tiles[::8, ::8]).save("my cloth.png")
    Image.fromarray(np.mgrid[:200, :300][0] > 170).save("my floor.png")
    click(page, *RED_POINT)
    page.get_by_label("Tolerance").fill("0.3")
    page.get_by_label("Only this patch").check()
    choose_colour(page, "Yellow")
    choose_option(page, "Eraser")
    drag(page, (30, 150), (130, 150))
    choose_option(page, "Material")
    click(page, *GREEN_POINT)
    page.set_input_files("#texture-file", "my cloth.png")
    page.get_by_label("In perspective").check()
    drag(page, (90, 80), (70, 20))
    page.get_by_label("Light colour").fill("#ffe0c0")
    page.set_input_files("#mask-file", "my floor.png")
    wait_until_idle(page)
    page.fill("#region-shadows", "0.6")
    page.fill("#shadows", "0.4")
    page.get_by_label("Remove cast").fill("0.5")
    page.get_by_label("Keep detail").fill("0.5")
    page.get_by_label("Model").select_option("unet-small")
    choose_option(page, "Marks")
    drag(page, (150, 30), (150, 180))
    choose_option(page, "Keep in albedo")
    click(page, 285, 180)
    choose_option(page, "Regions")
    for name in (IMAGE_NAME, "my cloth.png", "my floor.png"):
        Path(name).unlink()
    words = assert_command_repeats_export(page)
    options = "--marks --keep --strokes --region --retexture --connected 70,20 --detail --model"
    assert set(options.split()) < set(words)
    result = read_export(page).astype(int)
    assert np.abs(result - tiles).mean() > 10
    assert np.abs(result - read_preview(page)).mean() < 2


def compute_overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def test_previews_at_every_zoom_show_the_exported_region(page):
    size = 2100, 1400
    photo = cv2.resize(skimage.data.coffee(), size, interpolation=cv2.INTER_CUBIC)
    Image.fromarray(photo).save("large.png", compress_level=1)
    open_photo(page, "large.png")
    page.get_by_label("Keep detail").fill("0.3")
    for index, point in enumerate([(525, 980), (1900, 300), (1000, 500)]):
        click(page, *point)
        page.get_by_label("Only this patch").set_checked(index != 1)
        page.get_by_label("Any colour").fill("#0000ff")
        preview, exported = read_preview(page), read_export(page)
        assert preview.shape[1] < size[0] / 2
        downsampled = cv2.resize(exported, preview.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert compute_overlap(is_blue(preview), is_blue(downsampled)) >= 0.97
        if index < 2:
            page.click("#delete-region")
    page.get_by_label("Zoom in").click(click_count=4)
    page.wait_for_function(f"() => document.querySelector('#after').naturalWidth == {size[0]}")
    assert compute_overlap(is_blue(read_preview(page)), is_blue(exported)) >= 0.97
    choose_option(page, "Marks")
    page.click("#fit")
    drag(page, (1900, 300), (1500, 1300))
    assert_command_repeats_export(page)


def test_export_writes_the_layer_on_screen(page, tiles):
    choose_option(page, "Marks")
    drag(page, (150, 30), (150, 180))
    expect(page.locator("#export")).to_have_text("Export albedo")
    expect(page.locator("#output-name")).to_contain_text("more_albedo.png")
    albedo = encode_srgb(read_image(download(page)).pixels).astype(int)
    assert np.abs(albedo - read_preview(page)).mean() < 1.5 < np.abs(albedo - tiles).mean()
    assert "--only" in assert_command_repeats_export(page)
    with Image.open(download(page, "#save-marks")) as marks:
        assert marks.getpixel((150, 100)) == (255, 64, 160, 255)
        assert marks.getpixel((100, 100))[3] == 0

    page.keyboard.press("3")
    page.select_option("#format", "jpg")
    assert np.abs(read_preview(page) - read_export(page)).mean() < 1.5
    page.select_option("#format", "psd")
    expect(page.locator("#export")).to_have_text("Export layers")
    layers = Decomposition.open_layers(shutil.copy(download(page), "layers.psd"))
    assert np.abs(encode_srgb(layers.image).astype(int) - tiles).max() <= 1
    page.select_option("#format", "zip")
    command_output = Path("elsewhere", run_shown_command(page)[-1])
    with ZipFile(command_output) as expected, ZipFile(download(page)) as actual:
        assert actual.read("shading.png") == expected.read("shading.png")


def test_the_brush_eraser_and_lasso_shape_a_region(page):
    choose_option(page, "Lasso")
    drag(page, (10, 10), (150, 10), (150, 100), (10, 100))
    choose_colour(page, "Blue")
    choose_option(page, "Intersect")
    drag(page, (-5, 20), (200, 20), (200, 190), (-5, 190))
    choose_option(page, "Brush")
    page.get_by_label("Stroke width").fill("36")  # 20 pixels of the photo
    drag(page, (200, 180), (280, 180))
    choose_option(page, "Eraser")
    click(page, 140, 30)
    expected = np.zeros((200, 300), np.uint8)
    expected[20:101, 10:151] = 1
    cv2.line(expected, (200, 180), (280, 180), 1, 19)
    cv2.circle(expected, (140, 30), 10, 0, -1)
    result = read_export(page)
    assert compute_overlap(is_blue(result), expected > 0) > 0.96
    assert not is_blue(result[25:35, 135:145]).any()


def test_a_loaded_mask_limits_a_material(page, tiles):
    Image.new("L", (30, 20), 255).save("small.png")
    page.set_input_files("#mask-file", "small.png")
    expect(page.get_by_role("alert")).to_contain_text("small.png: the mask is 30×20")
    Image.fromarray(np.mgrid[:200, :300][0] < 80).save("top.png")
    page.set_input_files("#mask-file", "top.png")
    choose_option(page, "Add")
    click(page, *RED_POINT)
    choose_colour(page, "Blue")
    expected = np.zeros((200, 300), bool)
    expected[40:80, 30:130] = True
    assert compute_overlap(is_blue(read_export(page)), expected) > 0.97


def test_a_click_on_an_edited_surface_reopens_its_edit(page):
    click(page, *RED_POINT)
    choose_colour(page, "Blue")
    click(page, *GREEN_POINT)
    choose_colour(page, "Yellow")
    click(page, 100, 140)
    expect(page.locator("#regions button")).to_have_text(["Material 1", "Material 2"])
    expect(page.locator("#regions [aria-pressed=true]")).to_have_text("Material 1")
    expect(page.get_by_label("Any colour")).to_have_value("#2a5db0")
    page.click("#new-region")
    click(page, 100, 140)
    expect(page.locator("#regions [aria-pressed=true]")).to_have_text("Material 3")


def test_a_click_on_a_transparent_pixel_is_ignored(page, tiles):
    alpha = np.zeros((200, 300), np.uint8)
    alpha[RED] = 255
    Image.fromarray(np.dstack([tiles, alpha])).save("cutout.png")
    open_photo(page, "cutout.png")
    click(page, *GREEN_POINT)
    expect(page.locator("#undo")).to_be_disabled()
    expect(page.locator("#error")).to_be_hidden()
    click(page, *RED_POINT)
    choose_colour(page, "Blue")
    result = read_export(page)
    assert is_blue(result[RED][..., :3]).mean() > 0.99
    np.testing.assert_array_equal(result[..., 3], alpha)


def test_the_object_tool_asks_before_it_downloads(page):
    choose_option(page, "Object")
    expect(page.locator("#download-model")).to_be_visible()
    click(page, *RED_POINT)
    expect(page.locator("#status")).to_contain_text("needs its model")
    expect(page.locator("#undo")).to_be_disabled()


def test_objects_are_selected_by_a_point_or_a_box_and_limited_to_a_material(context, tiles):
    download_model()
    photo = np.full((200, 300, 3), 200, np.uint8)
    for centre in ((80, 100), (220, 100)):  # two red balls, each with a yellow spot
        cv2.circle(photo, centre, 55, (170, 40, 30), -1)
        cv2.circle(photo, centre, 8, (200, 170, 30), -1)
    Image.fromarray(photo).save("balls.png")
    is_left_ball = (photo[..., 2] < 100) & (np.arange(300) < 150)
    with start_server("balls.png", has_segmentation_model=True) as url:
        page = open_tab(context, url)
        page.set_default_timeout(120_000)
        expect(page.get_by_role("radio", name="Object")).to_be_checked()
        drag(page, (15, 35), (145, 165))
        choose_colour(page, "Blue")
        assert compute_overlap(is_blue(read_export(page)), is_left_ball) > 0.95
        page.click("#delete-region")
        click(page, 80, 70)
        page.get_by_label("Only this material").check()
        choose_colour(page, "Blue")
        result = read_export(page)
        assert compute_overlap(is_blue(result), is_left_ball & (photo[..., 1] < 100)) > 0.95
        np.testing.assert_array_equal(result[97:103, 77:83], photo[97:103, 77:83])
        assert "--select-object" in assert_command_repeats_export(page)


def test_it_works_by_keyboard_in_a_narrow_window(page, tiles):
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("#export")).to_be_in_viewport(ratio=1)
    page.focus("#stage")
    for key in ["+", *["ArrowRight"] * 6, "Enter"]:
        page.keyboard.press(key)
    page.get_by_label("Blue").press("Enter")
    result = read_export(page)
    assert is_blue(result[GREEN]).mean() > 0.99 and (result[RED] == tiles[RED]).all()


def test_a_bad_drop_is_named_and_loses_nothing(page):
    page.fill("#shadows", "0.5")
    transfer = page.evaluate_handle(
        "() => { const t = new DataTransfer(); t.items.add(new File(['no'], '<b>a.png')); return t }"
    )
    page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})
    expect(page.get_by_role("alert")).to_contain_text("<b>a.png: not an image")
    expect(page.locator("#command")).to_contain_text("--soften-shadows 0.5")
