"""The EXIF fields that results keep, and those that they must not."""

import numpy as np
import OpenEXR
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from photo_helpers import FOCAL_LENGTH, SECRET, make_camera_exif, save_camera_photo
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from caffe_intrinsic import decompose
from caffe_intrinsic.images.metadata import parse_exif_metadata
from caffe_intrinsic.images.read import read_image, read_mask
from caffe_intrinsic.images.write import write_image


def load_exif(path):
    if path.suffix != ".tif":
        with Image.open(path) as image:
            return image.getexif()
    exif = Image.Exif()  # Pillow does not open float RGB
    exif.load(path.read_bytes())
    return exif


@pytest.mark.parametrize("output_suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("input_suffix", ["jpg", "png", "tif", "webp"])
def test_the_camera_is_kept_without_serial_numbers(input_suffix, output_suffix, photo, tmp_path):
    source = save_camera_photo(tmp_path / f"in.{input_suffix}", photo)
    assert SECRET.encode() in source.read_bytes()
    image = read_image(source)
    write_image(path := tmp_path / f"out.{output_suffix}", image.pixels, metadata=image.metadata)
    exif = load_exif(path)
    fields = exif.get_ifd(IFD.Exif)
    assert (exif[Base.Make], exif[Base.Model]) == ("Example", "Camera One")
    assert fields[Base.FocalLength] == FOCAL_LENGTH
    assert fields[Base.LensModel] == "35mm F2"
    assert fields[Base.DateTimeOriginal] == "2026:05:04 03:02:01"
    assert IFD.GPSInfo not in exif
    assert SECRET.encode() not in path.read_bytes()
    assert read_image(path).metadata.camera == image.metadata.camera


def test_layers_keep_the_camera(photo, tmp_path):
    result = decompose(save_camera_photo(tmp_path / "in.jpg", photo), "retinex")
    result.save(tmp_path / "albedo.exr", tmp_path / "shading.tif")
    header = OpenEXR.File(str(tmp_path / "albedo.exr")).header()
    assert (header["Model"], header["Exif:FocalLength"]) == ("Camera One", FOCAL_LENGTH)
    with tifffile.TiffFile(tmp_path / "shading.tif") as tiff:
        assert tiff.pages.first.tags["ExifTag"].value["LensModel"] == "35mm F2"
        np.testing.assert_array_equal(tiff.asarray(), result.shading)


@pytest.mark.parametrize(("y_resolution", "expected"), [(107, (106, 107)), (212, (212, 106))])
def test_a_rotated_photo_is_written_upright(y_resolution, expected, photo, tmp_path):
    image = read_image(save_camera_photo(tmp_path / "in.jpg", photo, 6, y_resolution))
    write_image(tmp_path / "out.jpg", image.pixels, metadata=image.metadata)
    exif = load_exif(tmp_path / "out.jpg")
    fields = exif.get_ifd(IFD.Exif)
    assert Base.Orientation not in exif
    assert image.pixels.shape[:2] == (150, 100)
    assert (fields[Base.ExifImageWidth], fields[Base.ExifImageHeight]) == (100, 150)
    assert (fields[Base.FocalPlaneXResolution], fields[Base.FocalPlaneYResolution]) == expected


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_of_the_stored_pixels_follows_the_orientation(orientation):
    stored = Image.fromarray(np.random.default_rng(0).random((4, 6)) > 0.5)
    mask = np.asarray(stored)
    stored.getexif()[Base.Orientation] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))
    np.testing.assert_array_equal(read_mask(mask, expected.shape, orientation), expected)
    if orientation > 4:  # its size shows that this mask is already upright
        np.testing.assert_array_equal(read_mask(expected, expected.shape, orientation), expected)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=9), st.integers(0, 999)
)
def test_damaged_exif_gives_metadata_that_survives_a_round_trip(mutations, length):
    data = bytearray(make_camera_exif((150, 100)).tobytes())
    for index, value in mutations:
        data[index % len(data)] = value
    metadata = parse_exif_metadata(bytes(data[:length]))
    assert parse_exif_metadata(metadata.exif()) == metadata


@pytest.mark.parametrize(("linear", "dtype"), [(False, np.uint8), (True, np.float32)])
def test_keep_codes_applies_only_to_srgb(linear, dtype, photo, tmp_path):
    write_image(tmp_path / "tagged.png", read_image(photo).pixels)
    for source in (photo, tmp_path / "tagged.png"):
        pixels = read_image(source, linear, keep_codes=True).pixels
        assert pixels.dtype == dtype
        np.testing.assert_allclose(pixels, photo / 255 if linear else photo, atol=1e-6)
    assert read_image(photo[..., 0], keep_codes=True).pixels.dtype == np.float32
