"""Each format's colours, channels and tags."""

import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from helpers import run_cli, run_cli_expecting_error
from patches import CODES, LEFT_HALF_MASK, LINEAR_PATCHES, SAMPLES, assert_patches
from PIL import Image, PngImagePlugin

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.images.metadata import ARTIST, COPYRIGHT, ImageMetadata
from caffe_intrinsic.images.read import read_image
from caffe_intrinsic.images.write import write_image

# From linear sRGB, as published to four decimal places.
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
ORIENTATION = 274
GPS = 34853


@pytest.mark.parametrize(
    ("name", "size", "gain"),
    [
        ("patches.heic", (48, 64), 1),
        ("turned-p3-10bit.heic", (48, 64), 1),
        ("grid.heic", (480, 640), 1),  # in 80 tiles, as phones store large photos
        ("p3.avif", (96, 128), 1),
        ("pq.avif", (96, 128), 1),
        ("patches.dng", (96, 128), 1),
        ("patches.hdr", (48, 64), 4),
    ],
)
def test_samples_decode_regardless_of_suffix(name, size, gain, tmp_path):
    (tmp_path / "misnamed.tif").write_bytes((SAMPLES / name).read_bytes())
    for path in (SAMPLES / name, tmp_path / "misnamed.tif"):
        image = read_image(path)
        assert image.pixels.shape[:2] == size and image.alpha is None
        assert_patches(image.pixels, gain=gain)


@pytest.mark.parametrize(
    "name", ["patches.heic", "pq.avif", "patches.dng", "patches.hdr", "a.ppm", "a.bmp"]
)
def test_a_truncated_sample_is_a_one_line_error(name, tmp_path, capfd):
    path = tmp_path / name
    if name.startswith("a."):
        Image.fromarray(CODES).save(path)
    complete_data = (path if path.exists() else SAMPLES / name).read_bytes()
    for actual in (9, 40, len(complete_data) - 30):
        path.write_bytes(complete_data[:actual])
        with pytest.raises(IntrinsicError, match=f"{name}: .*damaged"):
            read_image(path)
    assert capfd.readouterr() == ("", "") or name.endswith("dng")  # LibRaw adds a line of its own


def test_raw_error_names_the_missing_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    line = run_cli_expecting_error(
        "decompose", SAMPLES / "patches.dng", "-o", tmp_path, "--model", "retinex"
    )
    assert "camera RAW" in line and "[raw]" in line


def test_a_directory_of_every_format_is_decomposed(tmp_path):
    names = ["colour.bmp", "grey.pgm", "plain.ppm"]
    for name in names:
        Image.fromarray(CODES[..., 0] if "grey" in name else CODES).save(tmp_path / name)
    (tmp_path / "raw.DNG").write_bytes((SAMPLES / "patches.dng").read_bytes())
    run_cli("decompose", tmp_path, "-o", tmp_path / "out", "--format", "npy", "--model", "retinex")
    for stem in ("colour", "grey", "plain", "raw"):
        albedo, shading = (np.load(tmp_path / f"out/{stem}_{x}.npy") for x in ("albedo", "shading"))
        if stem == "grey":
            np.testing.assert_allclose(albedo * shading, LINEAR_PATCHES[..., [0, 0, 0]], atol=1e-5)
        else:
            assert_patches(albedo * shading)


@pytest.mark.parametrize("white", [100, 255, 1023, 65535])
@pytest.mark.parametrize("magic", ["P3", "P6"])
def test_netpbm_is_scaled_by_its_maximum_value(magic, white, tmp_path):
    levels = np.rint(CODES / 255 * white).astype("u1" if white < 256 else ">u2")
    body = levels.tobytes() if magic == "P6" else " ".join(map(str, levels.ravel())).encode()
    (tmp_path / "a.ppm").write_bytes(f"{magic}\n# by GIMP 2.10\n64 48\n{white}\n".encode() + body)
    assert_patches(read_image(tmp_path / "a.ppm").pixels)


@pytest.mark.parametrize(
    ("layout", "stored"),
    [
        ("-Y 48 +X 64", LINEAR_PATCHES),
        ("+Y 48 +X 64", LINEAR_PATCHES[::-1]),
        ("-Y 48 -X 64", LINEAR_PATCHES[:, ::-1]),
        ("+X 64 +Y 48", np.rot90(LINEAR_PATCHES, -1)),
    ],
)
def test_radiance_in_any_order_of_lines(layout, stored, tmp_path):
    encoded = cv2.imencode(".hdr", np.ascontiguousarray(stored[..., ::-1]))[1].tobytes()
    header = f"#?RGBE\nFORMAT=32-bit_rle_rgbe\n# made here\nGAMMA=1\n\n{layout}\n".encode()
    (tmp_path / "a.hdr").write_bytes(header + encoded.split(b"\n", 4)[4])
    assert_patches(read_image(tmp_path / "a.hdr").pixels)


@pytest.mark.parametrize("truncated_byte_count", [1, 30, 300])
def test_truncated_run_length_encoded_radiance_is_rejected(truncated_byte_count, tmp_path):
    noise = np.random.default_rng(0).random(LINEAR_PATCHES.shape, np.float32)
    (tmp_path / "a.hdr").write_bytes(
        cv2.imencode(".hdr", noise)[1].tobytes()[:-truncated_byte_count]
    )
    with pytest.raises(IntrinsicError, match="cut short"):
        read_image(tmp_path / "a.hdr")


def save_with_cicp(path, signal, *codes):
    png = cv2.imencode(".png", np.rint(signal[..., ::-1] * 65535).astype(np.uint16))[1].tobytes()
    body = b"cICP" + bytes(codes)
    chunk = struct.pack(">I", 4) + body + struct.pack(">I", zlib.crc32(body))
    path.write_bytes(png[:33] + chunk + png[33:])


def encode_pq(linear):
    power = (linear * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


@pytest.mark.parametrize(
    ("signal", "codes"),
    [
        (encode_pq(LINEAR_PATCHES @ TO_BT2020.T), (9, 16, 0, 1)),
        (LINEAR_PATCHES @ TO_BT2020.T, (9, 8, 0, 1)),
        (LINEAR_PATCHES ** (1 / 2.8), (1, 5, 0, 1)),
        ((CODES / 255 * 219 + 16) * 256 / 65535, (1, 13, 0, 0)),
    ],
)
def test_a_pngs_code_points_are_applied(signal, codes, tmp_path):
    save_with_cicp(tmp_path / "a.png", signal, *codes)
    assert_patches(read_image(tmp_path / "a.png").pixels, 1e-3)


def test_an_unknown_code_point_is_named(tmp_path):
    save_with_cicp(tmp_path / "a.png", LINEAR_PATCHES, 1, 9, 0, 1)
    with pytest.raises(IntrinsicError, match="transfer 9"):
        read_image(tmp_path / "a.png")
    assert_patches(read_image(tmp_path / "a.png", linear=True).pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(
    "extras", [["unspecified"], ["unspecified", "unassalpha"], ["assocalpha", "unspecified"]]
)
def test_a_tiffs_extra_channels_are_alpha_only_if_it_says_so(dtype, grey, extras, tmp_path):
    white = {"u1": 255, "u2": 65535, "f4": 1}[dtype]
    channels = [0] if grey else [0, 1, 2]
    colours = (LINEAR_PATCHES if dtype == "f4" else CODES / 255)[..., channels]
    planes = [
        LEFT_HALF_MASK if sample_type == "unspecified" else np.full(LEFT_HALF_MASK.shape, 0.8)
        for sample_type in extras
    ]
    pixels = np.dstack([colours * (0.8 if "assocalpha" in extras else 1), *planes]) * white
    tifffile.imwrite(
        tmp_path / "a.tif",
        (pixels + 0.5 * (white > 1)).astype(dtype),
        photometric="minisblack" if grey else "rgb",
        planarconfig="contig",
        extrasamples=extras,
    )
    image = read_image(tmp_path / "a.tif")
    np.testing.assert_allclose(image.pixels, LINEAR_PATCHES[..., channels] + np.zeros(3), atol=0.01)
    assert image.alpha is None if len(extras) == 1 else np.allclose(image.alpha, 0.8)


@pytest.mark.parametrize("output_suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("input_suffix", ["jpg", "png", "tif"])
def test_resolution_and_rights_are_kept_and_location_is_not(input_suffix, output_suffix, tmp_path):
    metadata = ImageMetadata((300, 150), "Zoë (studio)", "© 2026 Zoë (all rights)")
    fields = {ARTIST: metadata.artist.encode(), COPYRIGHT: metadata.copyright.encode()}
    exif = Image.Exif()
    exif.update({**fields, GPS: {1: "N", 2: (51.0, 30.0, 0.0)}})
    Image.fromarray(CODES).save(
        tmp_path / f"in.{input_suffix}", dpi=metadata.dpi, exif=exif, tiffinfo=fields
    )
    image = read_image(tmp_path / f"in.{input_suffix}")
    assert image.metadata == metadata
    write_image(tmp_path / f"out.{output_suffix}", image.pixels, metadata=image.metadata)
    assert read_image(tmp_path / f"out.{output_suffix}").metadata == metadata
    with open(tmp_path / f"out.{output_suffix}", "rb") as file:
        is_tiff = output_suffix == "tif"  # Pillow does not open float RGB
        fields = tifffile.TiffFile(file).pages[0].tags if is_tiff else Image.open(file).getexif()
        assert COPYRIGHT in fields and GPS not in fields


def test_rights_are_found_in_text_chunks_and_xmp_and_heic(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Copyright", "© Zoë")
    chunks.add_itxt(
        "XML:com.adobe.xmp",
        '<x xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:creator><Seq><li>Zoë</li></Seq></dc:creator></x>',
    )
    Image.fromarray(CODES).save(tmp_path / "a.png", pnginfo=chunks)
    assert read_image(tmp_path / "a.png").metadata == ImageMetadata(None, "Zoë", "© Zoë")
    heic = read_image(SAMPLES / "turned-p3-10bit.heic")
    assert heic.high_bit_depth and heic.metadata.copyright == "Copyright Example Studio"


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "exr"])
def test_absent_metadata_stays_absent(suffix, tmp_path):
    write_image(tmp_path / f"a.{suffix}", LINEAR_PATCHES)
    assert read_image(tmp_path / f"a.{suffix}").metadata == ImageMetadata()


def test_resolution_follows_the_orientation(tmp_path):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    Image.fromarray(CODES).save(tmp_path / "a.jpg", dpi=(300, 150), exif=exif)
    assert read_image(tmp_path / "a.jpg").metadata.dpi == (150, 300)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1, 3), (300, 301, 3), (3, 50_000, 4)])
def test_png_round_trips_exactly(dtype, shape, tmp_path):
    codes = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    cv2.imwrite(str(tmp_path / "in.png"), codes)
    image = read_image(tmp_path / "in.png")
    write_image(
        tmp_path / "out.png", image.pixels, image.alpha, high_bit_depth=image.high_bit_depth
    )
    np.testing.assert_array_equal(
        cv2.imread(str(tmp_path / "out.png"), cv2.IMREAD_UNCHANGED), codes
    )
    assert pyvips.Image.new_from_file(tmp_path / "out.png").get("icc-profile-data")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "exr"])
def test_a_name_need_not_be_utf8(suffix, tmp_path):
    path = tmp_path / f"caf\udce9.{suffix}"
    write_image(path, LINEAR_PATCHES)
    assert_patches(read_image(path).pixels)
    for damaged_data in (path.read_bytes()[:-200], b"not an image"):
        path.write_bytes(damaged_data)
        with pytest.raises(IntrinsicError):
            read_image(path)
