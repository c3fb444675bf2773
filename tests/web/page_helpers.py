"""Test images and readers that the browser tests share."""

import base64
import io
import os

import numpy as np
import pytest
from browser_helpers import CHROMIUM, download, wait_until_idle
from PIL import Image

from caffe_intrinsic.images.colour import encode_srgb

needs_chromium = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no Chromium")
RED, GREEN = np.s_[40:160, 30:130], np.s_[40:160, 170:270]
RED_POINT, GREEN_POINT = (80, 60), (220, 60)


def open_tab(context, url):
    page = context.new_page()
    page.goto(url)
    wait_until_idle(page)
    return page


def write_tiles(path):
    """Write a red and a green tile on grey, half in shadow. Each file has different content."""
    image = np.full((200, 300, 3), 0.4, np.float32)
    image[RED], image[GREEN] = (0.6, 0.08, 0.05), (0.08, 0.4, 0.1)
    image *= np.interp(np.arange(200), [90, 110], [1, 0.35]).astype("f4")[:, None, None]
    Image.fromarray(encode_srgb(image)).save(path)
    with open(path, "ab") as file:  # decoders ignore what follows the last chunk
        file.write(os.fsencode(os.path.abspath(path)))
    return encode_srgb(image)


def read_export(page):
    with Image.open(download(page)) as image:
        return np.asarray(image)


def read_preview(page):
    """Return the pixels of the preview that the page shows, at their own resolution."""
    wait_until_idle(page)
    data_url = page.evaluate("""async () => {
        const image = document.querySelector("#after");
        await image.decode();
        const size = { width: image.naturalWidth, height: image.naturalHeight };
        const canvas = Object.assign(document.createElement("canvas"), size);
        canvas.getContext("2d").drawImage(image, 0, 0);
        return canvas.toDataURL();
    }""")
    png = base64.b64decode(data_url.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def is_blue(pixels):
    return pixels[..., 2] > 1.3 * pixels[..., :2].max(-1)
