#!/usr/bin/env python3
"""Redraw docs/images, by running the commands in docs/editing.md.

Usage: tools/maintain/make_doc_pictures.py PAVING BOWL
PAVING is the colour map of ambientCG's PavingStones070. BOWL is Picture_0B_by_freespace.jpg, from
Debian's lomiri-wallpapers-16.04. The other photos come with scikit-image.
The page's screenshot needs Chromium.
"""

import re
import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image
from psd_tools import PSDImage

from caffe_intrinsic import decompose
from caffe_intrinsic.cli.main import cli
from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.resize import limit_image_size
from caffe_intrinsic.images.visualisation import (
    make_comparison_row,
    make_image_grid,
)
from caffe_intrinsic.images.write import write_image

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/web"))
from browser_helpers import click, launch_chromium, start_server, wait_until_idle  # noqa: E402

WIDTH = 900
SUIT, SUIT_TOLERANCE = (100, 330), 0.4
FIGURES = {
    "recolour": "coffee blue",
    "shadow": "dotted even",
    "detail": "scan flat/scan_albedo detailed/scan_albedo",
    "tileable": "seamed/corner flat/corner",
    "select": "astronaut suit green",
    "retexture": "coffee cloth",
    "relight": "coffee dusk",
    "soften": "coffee soft",
    "cast": "warm neutral",
    "gloss": "coffee layers/coffee_highlights matte",
    "marks": "dotted unmarked/paving_albedo marked/paving_albedo",
    "layers": "psd0 psd1 psd2 repainted",
    "painted": "painted lettered",
}


def save_figure(name: str, image: Image.Image) -> None:
    image.convert("RGB").save(ROOT / f"docs/images/{name}.jpg", quality=80, optimize=True)


def save_grid(name: str, rows: list[list[np.ndarray]]) -> None:
    save_figure(name, Image.fromarray(encode_srgb(make_image_grid(rows))))


def write_images(images: dict[str, np.ndarray]) -> None:
    for name, pixels in images.items():
        write_image(Path(f"{name}.png"), pixels)


def write_photos() -> None:
    coffee, astronaut = (
        decode_to_linear(skimage.data.coffee()),
        decode_to_linear(skimage.data.astronaut()[:420]),
    )
    table = np.full(coffee.shape, 255, np.uint8)
    cv2.ellipse(table, ((278, 228), (406, 322), 0), (0, 0, 0), -1, cv2.LINE_AA)  # the saucer
    cv2.ellipse(table, ((290, 113), (238, 194), 0), (0, 0, 0), -1, cv2.LINE_AA)  # the cup
    lettering = np.zeros(coffee.shape, np.uint8)
    cv2.putText(
        lettering, "CAFFE", (5, 385), cv2.FONT_HERSHEY_SIMPLEX, 3.5, (255,) * 3, 9, cv2.LINE_AA
    )
    ink, stripes = decode_to_linear(lettering), (np.arange(48) < 24).astype(np.float32)
    checks = 0.8 - np.add.outer(stripes, stripes)[..., None] * np.float32([0.36, 0.27, 0.12])
    result = decompose(astronaut)
    suit = result.select_object(SUIT, download=True) * result.select(SUIT, SUIT_TOLERANCE)
    for directory, pixels in {"shoes": coffee, "masks": 1 - decode_to_linear(table)}.items():
        Path(directory).mkdir()
        write_images({f"{directory}/1": pixels})
    write_images(
        {
            "coffee": coffee,
            "astronaut": astronaut,
            "suit": suit,
            "warm": astronaut[:341] * np.float32([1, 0.72, 0.42]),
            "table": decode_to_linear(table),
            "checks": checks * 0.45,
            "painted": decompose(coffee).albedo * (1 - ink) + 0.6 * ink,
        }
    )


def write_paving(texture: Path) -> None:
    stones = limit_image_size(read_image(texture).pixels, 512)
    paving, light = stones[:340], np.ones((340, 512, 3), np.float32)
    cv2.line(light, (-20, 330), (330, 130), (0.17, 0.2, 0.27), 60)
    cv2.circle(light, (350, 120), 85, (0.17, 0.2, 0.27), -1)
    paving = paving * cv2.GaussianBlur(light, (0, 0), 1.5)
    dots = np.zeros((340, 512, 4), np.uint8)
    for centre in ((350, 120), (215, 90)):
        cv2.circle(dots, centre, 12, (255, 64, 160, 255), -1)
    Image.fromarray(dots).save("dots.png")
    uneven = np.tile(2 ** -np.linspace(0, 1.5, 512, dtype=np.float32), (512, 1))
    dotted = np.where(dots[..., 3:], decode_to_linear(dots[..., :3].copy()), paving)
    write_images({"paving": paving, "dotted": dotted, "scan": stones * uneven[..., None]})


def run_manual_commands() -> None:
    pages = ((ROOT / "docs" / name).read_text() for name in ("editing.md", "compose.md"))
    manual = "".join(pages).replace("\\\n", "")
    for command in re.findall(r"^caffe-intrinsic ((?:de)?compose .*)", manual, re.MULTILINE):
        cli.main(shlex.split(command, comments=True), standalone_mode=False)
    exec(re.findall(r"```python(.*?)```", manual, re.DOTALL)[0], {})
    for number, layer in enumerate(PSDImage.open("coffee.psd")):
        write_images({f"psd{number}": decode_to_linear(layer.numpy("color"))})
    for directory in ("seamed", "flat"):
        albedo = read_image(f"{directory}/scan_albedo.png").pixels
        write_images({f"{directory}/corner": np.roll(albedo, (256, 256), (0, 1))[86:426]})


def save_screenshot() -> None:
    with (
        start_server("astronaut.png", has_segmentation_model=True) as url,
        launch_chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1240, "height": 860})
        page.goto(url)
        wait_until_idle(page)
        page.set_default_timeout(120_000)  # the object model encodes the photo first
        click(page, *SUIT)
        page.get_by_label("Only this material").check()
        page.get_by_label("Tolerance").fill(str(SUIT_TOLERANCE))
        page.get_by_label("Blue").click()
        page.get_by_label("Compare").check()
        for _ in range(8):
            page.get_by_role("slider", name="Before and after").press("ArrowLeft")
        page.evaluate("document.activeElement.blur()")
        wait_until_idle(page)
        page.screenshot(path="page.png")
    save_figure("edit-page", Image.open("page.png"))


def main(paving: Path, bowl: Path) -> None:
    photos = (skimage.data.coffee(), skimage.data.chelsea(), bowl)
    results = map(decompose, photos)
    save_grid("teaser", [make_comparison_row(r.image, r.albedo, r.shading, 400) for r in results])
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_photos()
        write_paving(paving)
        run_manual_commands()
        for name, stems in FIGURES.items():
            tiles = [read_image(f"{stem}.png").pixels for stem in stems.split()]
            save_grid(
                f"edit-{name}", [[limit_image_size(tile, WIDTH // len(tiles)) for tile in tiles]]
            )
        save_screenshot()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(name).resolve() for name in sys.argv[1:]))
