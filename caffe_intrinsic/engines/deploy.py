"""Derives a deploy net from a training net."""

from collections.abc import Mapping

from ..formats.prototxt import build_net_state, get_active_layers
from ..formats.schema import TEST, Message, new_message
from .blob_names import HIGHLIGHTS_BLOB, PREDICTION_PREFIX, RESULT_BLOBS
from .nodes import Shape


def derive_deploy(net: Message, shapes: Mapping[str, Shape]) -> Message | None:
    """Extract the layers that compute `predicted_shading` or `predicted_albedo`.

    Those that compute `predicted_highlights` are kept too. `shapes` gives the N×C×H×W shape of
    each data blob. Return None if the net has neither result blob.
    """
    layers = [
        layer
        for layer in get_active_layers(net, build_net_state(net, TEST))
        if layer.type != "HDF5Data"
    ]
    tops = {top for layer in layers for top in layer.top}
    result = next((name for name in RESULT_BLOBS if PREDICTION_PREFIX + name in tops), None)
    if result is None:
        return None
    deploy_names = {PREDICTION_PREFIX + name: name for name in (result, HIGHLIGHTS_BLOB)}
    required_blobs = set(deploy_names)
    required_layers = []
    for layer in reversed(layers):
        if required_blobs.intersection(layer.top):
            required_blobs = required_blobs.difference(layer.top).union(layer.bottom)
            required_layers.append(layer)
    inputs = [name for name in shapes if name in required_blobs]
    input_param = {"shape": [{"dim": shapes[name]} for name in inputs]}
    input_layer = new_message(
        "LayerParameter", name="input", type="Input", top=inputs, input_param=input_param
    )
    deploy = new_message(
        "NetParameter", name=net.name, layer=[input_layer, *reversed(required_layers)]
    )
    for layer in deploy.layer:
        for blobs in (layer.bottom, layer.top):
            blobs[:] = [deploy_names.get(name, name) for name in blobs]
    return deploy
