"""Caffe's binary files: weights and solver states."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from ..errors import IntrinsicError
from ..system.files import write_atomic
from .schema import Message, new_message

Weights = dict[str, list[np.ndarray]]  # the blobs of each layer, by its name
_RAW_DTYPES = {0: "<f8", 1: "<f4", 2: "<f2"}  # in NVIDIA's fork


def read_binary(path: Path, message_type: str) -> Message:
    message = new_message(message_type)
    try:
        message.ParseFromString(path.read_bytes())
    except DecodeError:
        raise IntrinsicError(f"{path} is cut short, or is not a binary Caffe file") from None
    return message


def convert_blob_to_array(blob: Message) -> np.ndarray:
    legacy_shape = (blob.num, blob.channels, blob.height, blob.width)
    if raw_data := blob.raw_data:
        values = np.frombuffer(raw_data, _RAW_DTYPES[blob.raw_data_type]).astype(np.float32)
    else:
        values = np.array(blob.double_data or blob.data, np.float32)
    return values.reshape(legacy_shape if any(legacy_shape) else tuple(blob.shape.dim))


def convert_array_to_blob(array: np.ndarray) -> Message:
    return new_message("BlobProto", shape={"dim": array.shape}, data=array.ravel().tolist())


def _decode_layer_name(layer: Message) -> str:
    """Decode the name as `read_text` does. Protobuf returns bytes if it is not valid UTF-8."""
    return layer.name if isinstance(layer.name, str) else layer.name.decode(errors="replace")


def read_weights(path: Path) -> Weights:
    net = read_binary(path, "NetParameter")
    layers = (*net.layer, *net.layers, *(v1.layer for v1 in net.layers))
    try:
        return {
            _decode_layer_name(layer): [*map(convert_blob_to_array, layer.blobs)]
            for layer in layers
            if layer.blobs
        }
    except KeyError:
        raise IntrinsicError(f"{path} has a raw blob that is not double, float or half") from None
    except ValueError:
        raise IntrinsicError(f"{path} has a blob whose size and shape disagree") from None


def serialise_for_stock_caffe(path: Path) -> bytes:
    """Return the bytes of `path`, with the raw blobs of NVIDIA's fork converted to float blobs."""
    net = read_binary(path, "NetParameter")
    raw_blobs = [blob for layer in net.layer for blob in layer.blobs if blob.raw_data]
    for blob in raw_blobs:
        blob.CopyFrom(convert_array_to_blob(convert_blob_to_array(blob)))
    return bytes(net.SerializeToString()) if raw_blobs else path.read_bytes()


def write_weights(path: Path, weights: Mapping[str, Sequence[np.ndarray]]) -> None:
    layers = [
        new_message("LayerParameter", name=name, blobs=map(convert_array_to_blob, blobs))
        for name, blobs in weights.items()
    ]
    write_atomic(path, new_message("NetParameter", layer=layers).SerializeToString())
