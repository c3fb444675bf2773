import random
from contextlib import suppress

import numpy as np
import pytest

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.engines.graph import build_graph
from caffe_intrinsic.engines.layers import LAYERS
from caffe_intrinsic.engines.to_onnx import convert_to_onnx
from caffe_intrinsic.formats.schema import new_message

FIELDS = {
    f.message_type.name: f.name
    for f in new_message("LayerParameter").DESCRIPTOR.fields
    if f.message_type
}


def randomise_fields(message, rng):
    for field in message.DESCRIPTOR.fields:
        if rng.random() < 0.7 and field.name not in ("num_output", "kernel_size", "shape"):
            continue
        if field.message_type:
            inner = getattr(message, field.name)
            randomise_fields(inner.add() if field.is_repeated else inner, rng)
            continue
        values = [rng.choice([-5, -2, -1, 0, 0, 1, 1, 2, 3, 7]) for _ in range(rng.randint(1, 3))]
        with suppress(TypeError, ValueError):  # not a value that the field can hold
            if field.is_repeated:
                getattr(message, field.name).extend(values)
            else:
                setattr(message, field.name, values[0])


@pytest.mark.parametrize("layer_type", LAYERS)
def test_any_settings_are_lowered_or_rejected(layer_type):
    rng = random.Random(0)
    for _ in range(100):
        shapes = [{"dim": [2, 3, 4, 6, 1][: rng.choice([0, 1, 2, 3, 4, 4, 4, 5])]} for _ in "ab"]
        net = new_message("NetParameter", input=["a", "b"], input_shape=shapes)
        bottoms, tops = (names[: rng.choice([0, 1, 1, 1, 2])] for names in ("ab", "xy"))
        layer = net.layer.add(type=layer_type, bottom=[*bottoms], top=[*tops])
        if field := FIELDS.get(f"{layer_type.replace('Dec', 'C')}Parameter"):
            randomise_fields(getattr(layer, field), rng)
        with suppress(IntrinsicError):
            graph = build_graph(net)
            arrays = {param: np.ones(param.shape, np.float32) for param in graph.list_parameters()}
            assert all(min(array.shape, default=1) > 0 for array in arrays.values())
            convert_to_onnx(graph, arrays, graph.outputs)
