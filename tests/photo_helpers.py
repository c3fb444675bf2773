"""Photos with a camera's metadata, and overlapping views of one scene."""

import cv2
import numpy as np
import skimage.data
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from caffe_intrinsic.images.colour import decode_to_linear, encode_srgb

VIEW_SHIFT = 40
FOCAL_LENGTH = 35.5
LATITUDE = (51.0, 30.0, 7.0)
SECRET = "SN-8675309"


def make_camera_exif(size, orientation=1, y_resolution=107):
    exif = Image.Exif()
    exif.update({Base.Make: "Example", Base.Model: "Camera One", Base.Orientation: orientation})
    exif[Base.CameraSerialNumber] = SECRET
    exif[IFD.GPSInfo] = {1: "N", 2: LATITUDE}
    exif[IFD.Exif] = {
        Base.FocalLength: IFDRational(71, 2),
        Base.FocalPlaneXResolution: IFDRational(106),
        Base.FocalPlaneYResolution: IFDRational(y_resolution),
        Base.FocalPlaneResolutionUnit: 2,
        Base.ExifImageWidth: size[0],
        Base.ExifImageHeight: size[1],
        Base.DateTimeOriginal: "2026:05:04 03:02:01",
        Base.LensModel: f"35mm F2\0{SECRET}",
        Base.BodySerialNumber: SECRET,
        Base.LensSerialNumber: SECRET,
        Base.ImageUniqueID: SECRET,
        Base.MakerNote: SECRET.encode(),
    }
    return exif


def save_camera_photo(path, pixels, orientation=1, y_resolution=107):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(pixels)
    exif = make_camera_exif(image.size, orientation, y_resolution).tobytes()
    options = {"xmp": f"<SerialNumber>{SECRET}</SerialNumber>".encode(), "quality": 95}
    image.save(path, exif=exif, **({} if path.suffix == ".tif" else options))
    return path


def make_views(count):
    """Return overlapping 240×180 crops of one photo, with different exposure and white balance."""
    scene = decode_to_linear(cv2.resize(skimage.data.stereo_motorcycle()[0], (400, 270)))
    gains = np.float32([[1, 1, 1], [0.7, 0.5, 0.35], [0.5, 0.65, 0.9], [0.9, 0.9, 0.6]])
    return [
        encode_srgb(scene[40:220, index * VIEW_SHIFT :][:, :240] * gains[index % 4])
        for index in range(count)
    ]


def measure_level_spread(albedos):
    """Return the range of the mean albedo of a region that `make_views` shares; worst channel."""
    means = [
        albedo[30:170, 125 - index * VIEW_SHIFT :][:, :110].mean((0, 1))
        for index, albedo in enumerate(albedos)
    ]
    return (np.max(means, 0) / np.min(means, 0)).max() - 1
