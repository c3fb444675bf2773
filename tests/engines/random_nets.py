"""Seeded nets of random layers with random settings."""

import math
import random

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.engines.graph import build_graph
from caffe_intrinsic.formats.schema import new_message


def _sample_layer_settings(rng):
    """For each type: the field of its settings, their values, and its count of bottoms."""

    def choose(*options):
        return rng.choice(options)

    randint = rng.randint

    def sample_subset(**settings):
        return {name: value for name, value in settings.items() if choose(True, False)}

    axis = randint(-3, 3)
    flag = choose(True, False)
    real = rng.uniform(0.2, 1.5)
    window = choose(
        {"kernel_size": randint(1, 4), **sample_subset(stride=randint(1, 3), pad=randint(0, 2))},
        {
            "kernel_h": randint(1, 4),
            "kernel_w": randint(1, 4),
            "stride_h": randint(1, 3),
            "stride_w": 2,
        },
        {
            "kernel_size": 3,
            "pad_h": randint(0, 1),
            "pad_w": randint(0, 1),
            **sample_subset(stride=2),
        },
    )
    filters = {k: v if k[-2] == "_" else [v] for k, v in window.items()} | {"num_output": 6}
    filters |= sample_subset(
        group=choose(2, 3), dilation=[2], bias_term=False, force_nd_im2col=True
    )
    spread = {"axis": axis, **sample_subset(num_axes=randint(-1, 2))}
    dims = [choose(0, 0, 1, 2, 3) for _ in range(randint(0, 2))] + [-1]
    return {
        "Convolution": ("convolution", filters, 1),
        "Deconvolution": ("convolution", filters, 1),
        "Pooling": ("pooling", {"pool": choose("MAX", "AVE"), **choose(window, window, window, {"global_pooling": True})}, 1),
        "InnerProduct": ("inner_product", {"num_output": randint(1, 5), **sample_subset(axis=axis, transpose=True, bias_term=False)}, 1),
        "LRN": ("lrn", sample_subset(local_size=choose(1, 3, 7), alpha=real, beta=0.6, k=2, norm_region="WITHIN_CHANNEL"), 1),
        "MVN": ("mvn", {"eps": 0.1, **sample_subset(across_channels=True, normalize_variance=False)}, 1),
        "Flatten": ("flatten", sample_subset(axis=axis, end_axis=randint(-3, 3)), 1),
        "Reshape": ("reshape", {"shape": {"dim": rng.sample(dims, len(dims))}, **sample_subset(axis=axis, num_axes=randint(0, 2))}, 1),
        "ArgMax": ("argmax", sample_subset(axis=axis, top_k=randint(2, 3), out_max_val=True), 1),
        "BatchNorm": ("batch_norm", sample_subset(eps=0.1), 1),
        "Scale": ("scale", {**spread, "bias_term": flag}, 1),
        "Bias": ("bias", spread, randint(1, 2)),
        "PReLU": ("prelu", {"channel_shared": flag}, 1),
        "ReLU": ("relu", sample_subset(negative_slope=real), 1),
        "ELU": ("elu", sample_subset(alpha=real), 1),
        "Softmax": ("softmax", {"axis": axis}, 1),
        "Power": ("power", {"power": randint(0, 2), **sample_subset(scale=real, shift=-0.3)}, 1),
        "Eltwise": ("eltwise", choose({"operation": "PROD"}, {"operation": "MAX"}, {"coeff": [real, -1]}), 2),
        "Concat": ("concat", {"axis": axis}, 2),
        "Crop": ("crop", {"axis": axis, **sample_subset(offset=[1])}, 2),
        "Slice": ("slice", {"axis": axis, **sample_subset(slice_point=[randint(1, 3)])}, 1),
        "Tile": ("tile", {"axis": axis, "tiles": 2}, 1),
        "Reduction": ("reduction", {"axis": axis, "operation": choose("SUM", "ASUM", "SUMSQ", "MEAN"), "coeff": 0.01}, 1),
    }  # fmt: skip


def make_random_net(seed, layers=10):
    rng = random.Random(seed)
    shape = [rng.randint(1, 3), rng.choice([3, 6]), rng.randint(5, 12), rng.randint(5, 12)]
    net = new_message("NetParameter", input=["data"], input_shape=[{"dim": shape}])
    blobs = build_graph(net).blobs
    while len(net.layer) < layers:
        layer_type, (field, settings, randint) = rng.choice(
            list(_sample_layer_settings(rng).items())
        )
        # Rounding could reorder computed values, so ArgMax reads the input, which has many ties.
        sources = (
            ["data"] if layer_type == "ArgMax" else [n for n in blobs if len(blobs[n].shape) > 1]
        )
        name = f"{layer_type}{len(net.layer)}"
        tops = [name, f"{name}_rest"] if layer_type == "Slice" else [name]
        bottoms = rng.choices(sources, k=randint)
        net.layer.add(
            name=name, type=layer_type, bottom=bottoms, top=tops, **{f"{field}_param": settings}
        )
        try:
            grown = build_graph(net).blobs
        except IntrinsicError:
            grown = None
        if grown and math.prod(shape := grown[name].shape) < 20_000 and len(shape) <= 4:
            blobs = grown
        else:
            del net.layer[-1]
    return net
