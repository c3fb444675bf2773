"""Lowers each supported Caffe layer to the operations of `nodes`."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

from ..errors import IntrinsicError
from ..formats.schema import Message, get_enum_name, new_message
from .dinov2_layer import declare_dinov2
from .nodes import Node, Shape, make_constant


@dataclass
class Layer:
    """A LayerParameter and its bottoms. Each property validates their count and rank."""

    spec: Message
    bottoms: list[Node]
    training: bool
    declare_param: Callable[[Shape, Message], Node]  # the next blob, from shape and filler

    @property
    def x(self) -> Node:
        require(len(self.bottoms) == 1, f"takes one bottom, not {len(self.bottoms)}")
        return self.bottoms[0]

    @property
    def pair(self) -> list[Node]:
        require(len(self.bottoms) == 2, f"takes two bottoms, not {len(self.bottoms)}")
        return self.bottoms

    @property
    def image(self) -> Node:
        require(len(self.x.shape) == 4, f"needs an N×C×H×W bottom, not {self.x.shape}")
        return self.x

    @property
    def channels(self) -> Shape:
        require(len(self.x.shape) > 1, f"needs a bottom with channels, not {self.x.shape}")
        return self.x.shape[1:2]

    def resolve_axis(self, axis: int) -> int:
        """Validate a possibly negative `axis` of the first bottom, and make it non-negative."""
        rank = len(self.bottoms[0].shape)
        require(-rank <= axis < rank, f"axis {axis} is outside a blob of {rank} axes")
        return axis % rank


def require(condition: object, message: str) -> None:
    if not condition:
        raise IntrinsicError(message)


def _make_constant_filler(value: float) -> Message:
    return new_message("FillerParameter", value=value)


def _get_height_width(options: Message, field: str, default: int) -> tuple[int, ...]:
    """Return `field` as (height, width), from its `_h` and `_w` variants if either is set."""
    stem = field.removesuffix("_size")
    if field != "dilation" and (options.HasField(f"{stem}_h") or options.HasField(f"{stem}_w")):
        return getattr(options, f"{stem}_h"), getattr(options, f"{stem}_w")
    entries = getattr(options, field)
    values = (entries,) if isinstance(entries, int) else tuple(entries) or (default,)
    require(len(values) <= 2, f"{field} has more than two values: {values}")
    return values[0], values[-1]


def _get_window(options: Message) -> list[tuple[int, ...]]:
    """Return kernel size, stride and padding, each as (height, width)."""
    kernel = _get_height_width(options, "kernel_size", 0)
    stride = _get_height_width(options, "stride", 1)
    pad = _get_height_width(options, "pad", 0)
    require(min(kernel) > 0, f"kernel_size must be positive, got {kernel}")
    require(min(stride) > 0, f"stride must be positive, got {stride}")
    return [kernel, stride, pad]


def lower_convolution(layer: Layer) -> Node:
    options = layer.spec.convolution_param
    x = layer.image
    kernel, stride, pad = _get_window(options)
    dilation = _get_height_width(options, "dilation", 1)
    input_channels = x.shape[1]
    num_output = options.num_output
    group = options.group
    require(
        layer.resolve_axis(options.axis) == 1,
        f"an axis other than 1 is not supported, got {options.axis}",
    )
    require(min(dilation) > 0, f"dilation must be positive, got {dilation}")
    require(num_output > 0, f"num_output must be positive, got {num_output}")
    require(group > 0, f"group must be positive, got {group}")
    require(
        input_channels % group == 0,
        f"group={group} does not divide {input_channels} input channels",
    )
    require(num_output % group == 0, f"group={group} does not divide num_output={num_output}")
    # On each axis, the dilated kernel's extent minus the padding.
    extents = [d * (k - 1) + 1 - 2 * p for k, p, d in zip(kernel, pad, dilation, strict=True)]
    axes = zip(x.shape[2:], extents, stride, strict=True)
    if layer.spec.type == "Convolution":
        op = "conv"
        filter_channels = (num_output, input_channels // group)
        size = [(length - extent) // step + 1 for length, extent, step in axes]
    else:
        op = "deconv"
        filter_channels = (input_channels, num_output // group)
        size = [(length - 1) * step + extent for length, extent, step in axes]
    blobs = [layer.declare_param(filter_channels + kernel, options.weight_filler)]
    if options.bias_term:
        blobs.append(layer.declare_param((num_output,), options.bias_filler))
    shape = (x.shape[0], num_output, *size)
    return x.apply(op, *blobs, shape=shape, stride=stride, pad=pad, dilation=dilation, group=group)


def lower_pooling(layer: Layer) -> Node:
    options = layer.spec.pooling_param
    x = layer.image
    op = get_enum_name(options, "pool").lower() + "_pool"
    require(op != "stochastic_pool", "STOCHASTIC pooling is not supported")
    if options.global_pooling:
        return x.apply(f"global_{op}", shape=(*x.shape[:2], 1, 1))
    kernel, stride, pad = _get_window(options)
    size = []
    for n, k, s, p in zip(x.shape[2:], kernel, stride, pad, strict=True):
        require(2 * p <= k, f"pad={p} above half of kernel_size={k} is unsupported")
        require(s <= k, f"stride={s} above kernel_size={k} is unsupported")
        length = math.ceil((n + 2 * p - k) / s) + 1
        # Caffe drops a last window that would start in the padding.
        size.append(length - ((length - 1) * s >= n + p))
    return x.apply(op, shape=(*x.shape[:2], *size), kernel=kernel, stride=stride, pad=pad)


def lower_inner_product(layer: Layer) -> Node:
    options = layer.spec.inner_product_param
    x = layer.x
    rows = x.reshape_axes(layer.resolve_axis(options.axis), len(x.shape), [-1])
    input_size = rows.shape[-1]
    num_output = options.num_output
    matrix = layer.declare_param(
        (input_size, num_output) if options.transpose else (num_output, input_size),
        options.weight_filler,
    )
    y = rows.apply(
        "matmul", matrix, shape=(*rows.shape[:-1], num_output), transpose=not options.transpose
    )
    return y + layer.declare_param((num_output,), options.bias_filler) if options.bias_term else y


def lower_lrn(layer: Layer) -> Node:
    options = layer.spec.lrn_param
    x = layer.image
    size = options.local_size
    alpha = options.alpha
    beta = options.beta
    require(size % 2, f"local_size must be odd, got {size}")
    require(alpha > 0, f"alpha must be positive, got {alpha}")
    require(beta > 0, f"beta must be positive, got {beta}")
    if get_enum_name(options, "norm_region") == "ACROSS_CHANNELS":
        return x.apply("lrn", size=size, alpha=alpha, beta=beta, bias=options.k)
    energy = (x * x).apply("ave_pool", kernel=(size, size), stride=(1, 1), pad=(size // 2,) * 2)
    return x * (energy * alpha + 1).apply("pow", make_constant(-beta))  # Caffe ignores k here


def lower_mvn(layer: Layer) -> Node:
    options = layer.spec.mvn_param
    x = layer.x
    rank = len(layer.x.shape)
    require(2 <= rank <= 4, f"needs a bottom of two to four axes, not {x.shape}")
    axis = 1 if options.across_channels else 2
    y = x - x.reduce("mean", axis).append_axes(rank - axis)
    if options.normalize_variance:
        deviation = (y * y).reduce("mean", axis).append_axes(rank - axis).apply("sqrt")
        y = y * (deviation + options.eps).apply("pow", make_constant(-1))
    return y.append_axes(4 - rank)


def lower_batch_norm(layer: Layer) -> Node:
    options = layer.spec.batch_norm_param
    x = layer.x
    require(options.eps >= 0, f"eps must not be negative, got {options.eps}")
    statistics = [
        layer.declare_param(shape, _make_constant_filler(0))
        for shape in (layer.channels, layer.channels, (1,))
    ]
    for blob in statistics:
        blob.attrs["lr_mult"] = 0.0
    use_global_stats = (
        options.use_global_stats if options.HasField("use_global_stats") else not layer.training
    )
    fraction = options.moving_average_fraction
    return x.apply(
        "batch_norm",
        *statistics,
        use_global_stats=use_global_stats,
        eps=options.eps,
        fraction=fraction,
    )


def _get_operand(layer: Layer, options: Message, filler: Message) -> tuple[Node, int]:
    """Return the operand of a Scale or Bias, and the count of the bottom's axes after it."""
    shape = layer.bottoms[0].shape
    axis = layer.resolve_axis(options.axis)
    if len(layer.bottoms) == 1:
        end = len(shape) if options.num_axes < 0 else axis + options.num_axes
        require(
            end <= len(shape),
            f"num_axes={options.num_axes} reaches past a blob of {len(shape)} axes",
        )
        operand = layer.declare_param(shape[axis:end], filler)
    else:
        operand = layer.pair[1]
    end = axis + len(operand.shape)
    require(shape[axis:end] == operand.shape, f"cannot broadcast {operand.shape} to {shape}")
    return operand, len(shape) - end


def lower_scale(layer: Layer) -> Node:
    options = layer.spec.scale_param
    x = layer.bottoms[0]
    filler = options.filler if options.HasField("filler") else _make_constant_filler(1)
    factor, trailing_axis_count = _get_operand(layer, options, filler)
    scaled = x * factor.append_axes(trailing_axis_count)
    if options.bias_term:
        return scaled + layer.declare_param(factor.shape, options.bias_filler).append_axes(
            trailing_axis_count
        )
    return scaled


def lower_bias(layer: Layer) -> Node:
    term, trailing_axis_count = _get_operand(
        layer, layer.spec.bias_param, layer.spec.bias_param.filler
    )
    return layer.bottoms[0] + term.append_axes(trailing_axis_count)


def lower_prelu(layer: Layer) -> Node:
    options = layer.spec.prelu_param
    x = layer.x
    filler = options.filler if options.HasField("filler") else _make_constant_filler(0.25)
    slope = layer.declare_param(() if options.channel_shared else layer.channels, filler)
    return x.apply("prelu", slope.append_axes(len(x.shape) - 2))


def lower_power(layer: Layer) -> Node:
    options = layer.spec.power_param
    if options.power == 0:
        return layer.x.apply("ones")
    base = layer.x * options.scale + options.shift
    if options.power == 0.5:
        return base.apply("sqrt")
    return base if options.power == 1 else base.apply("pow", make_constant(options.power))


def _compute_log_base(options: Message) -> float:
    require(
        options.base == -1 or 0 < options.base != 1,
        f"base must be positive and not 1, got {options.base}",
    )
    return 1 if options.base == -1 else math.log(options.base)


def lower_log(layer: Layer) -> Node:
    options = layer.spec.log_param
    return (layer.x * options.scale + options.shift).apply("log") * (1 / _compute_log_base(options))


def lower_exp(layer: Layer) -> Node:
    options = layer.spec.exp_param
    return ((layer.x * options.scale + options.shift) * _compute_log_base(options)).apply("exp")


def _require_equal_shapes(layer: Layer, except_axis: int = -1) -> list[Node]:
    """Return the bottoms, which must have equal shapes on every axis but `except_axis`."""
    shapes = [bottom.shape for bottom in layer.bottoms]
    distinct_shapes = {
        tuple(n * (axis != except_axis) for axis, n in enumerate(shape)) for shape in shapes
    }
    require(len(distinct_shapes) == 1, f"the shapes of its bottoms differ: {shapes}")
    return layer.bottoms


def lower_eltwise(layer: Layer) -> Node:
    options = layer.spec.eltwise_param
    terms = _require_equal_shapes(layer)
    operation = get_enum_name(options, "operation")
    coeffs = list(options.coeff) or [1.0] * len(terms)
    require(
        len(coeffs) == len(terms),
        f"needs one coeff for each bottom, got {len(coeffs)} for {len(terms)}",
    )
    require(operation == "SUM" or not options.coeff, f"coeff is only for SUM, not {operation}")
    if operation == "PROD":
        return reduce(operator.mul, terms)
    if operation == "MAX":
        return reduce(lambda a, b: a.apply("max", b), terms)
    total = terms[0] * coeffs[0]
    for term, coeff in zip(terms[1:], coeffs[1:], strict=True):
        total = total - term if coeff == -1 else total + term * coeff
    return total


def lower_concat(layer: Layer) -> Node:
    options = layer.spec.concat_param
    axis = layer.resolve_axis(
        options.concat_dim if options.HasField("concat_dim") else options.axis
    )
    first, *rest = parts = _require_equal_shapes(layer, except_axis=axis)
    shape = first.get_resized_shape(axis, sum(part.shape[axis] for part in parts))
    return first.apply("concat", *rest, shape=shape, axis=axis)


def lower_slice(layer: Layer) -> list[Node]:
    options = layer.spec.slice_param
    x = layer.x
    count = len(layer.spec.top)
    axis = layer.resolve_axis(options.slice_dim if options.HasField("slice_dim") else options.axis)
    length = x.shape[axis]
    require(count, "has no top")
    if not options.slice_point:
        require(length % count == 0, f"cannot cut {length} into {count} equal parts")
        shape = x.get_resized_shape(axis, length // count)
        return [
            x.apply("chunk", shape=shape, axis=axis, index=k, count=count) for k in range(count)
        ]
    # The last part has no stop index, so that it grows with the input.
    return [
        x.apply(
            "slice",
            shape=x.get_resized_shape(axis, stop - start),
            axis=axis,
            span=(start, stop if stop < length else None),
        )
        for start, stop in pairwise([0, *options.slice_point, length])
    ]


def lower_crop(layer: Layer) -> Node:
    options = layer.spec.crop_param
    x, reference = layer.pair
    axis = layer.resolve_axis(options.axis)
    size = reference.shape[axis:]
    offsets = list(options.offset) or [0]
    offsets = offsets * len(size) if len(offsets) == 1 else offsets
    require(
        len(offsets) == len(size) == len(x.shape) - axis,
        f"needs one offset for each axis from {axis}, got {offsets}",
    )
    fits = all(o + n <= length for o, n, length in zip(offsets, size, x.shape[axis:], strict=True))
    require(fits, f"cannot crop {reference.shape} at {offsets} from {x.shape}")
    return x.apply("crop", reference, shape=x.shape[:axis] + size, axis=axis, offsets=offsets)


def lower_tile(layer: Layer) -> Node:
    x = layer.x
    axis = layer.resolve_axis(layer.spec.tile_param.axis)
    tiles = layer.spec.tile_param.tiles
    repeats = [tiles if k == axis else 1 for k in range(len(x.shape))]
    return x.apply("tile", shape=x.get_resized_shape(axis, x.shape[axis] * tiles), repeats=repeats)


def lower_flatten(layer: Layer) -> Node:
    options = layer.spec.flatten_param
    x = layer.x
    first = layer.resolve_axis(options.axis)
    last = layer.resolve_axis(options.end_axis)
    require(first <= last, f"end_axis={options.end_axis} comes before axis={options.axis}")
    return x.reshape_axes(first, last + 1, [-1])


def lower_reshape(layer: Layer) -> Node:
    options = layer.spec.reshape_param
    x = layer.x
    rank = len(layer.x.shape)
    start = options.axis if options.axis >= 0 else rank + 1 + options.axis
    stop = rank if options.num_axes == -1 else start + options.num_axes
    require(0 <= start <= stop <= rank, f"axis and num_axes are outside a blob of {rank} axes")
    dims = list(options.shape.dim)
    error_message = f"cannot reshape {x.shape} to {dims}"
    require(dims.count(-1) <= 1 and min(dims, default=0) >= -1, error_message)
    require(0 not in dims[rank - start :], error_message)
    y = x.reshape_axes(start, stop, dims)
    require(math.prod(y.shape) == math.prod(x.shape), error_message)
    return y


def lower_arg_max(layer: Layer) -> Node:
    options = layer.spec.argmax_param
    x = layer.x

    def select_top_k(rows: Node, axis: int, indices: bool) -> Node:
        require(
            0 < options.top_k <= rows.shape[axis],
            f"top_k must be 1 to {rows.shape[axis]}, got {options.top_k}",
        )
        shape = rows.get_resized_shape(axis, options.top_k)
        return rows.apply("top_k", shape=shape, axis=axis, indices=indices)

    if options.HasField("axis"):
        return select_top_k(x, layer.resolve_axis(options.axis), indices=not options.out_max_val)
    rows = x.reshape_axes(layer.resolve_axis(0) + 1, len(x.shape), [1, -1])
    y = select_top_k(rows, 2, indices=True)
    if options.out_max_val:
        y = y.apply(
            "concat", select_top_k(rows, 2, indices=False), shape=y.get_resized_shape(1, 2), axis=1
        )
    return y.append_axes(max(len(x.shape) - 3, 0))


def lower_reduction(layer: Layer) -> Node:
    options = layer.spec.reduction_param
    x = layer.x
    operation = get_enum_name(options, "operation")
    terms = {"ASUM": x.apply("abs"), "SUMSQ": x * x}.get(operation, x)
    total = terms.reduce("mean" if operation == "MEAN" else "sum", layer.resolve_axis(options.axis))
    return total * options.coeff


def lower_euclidean_loss(layer: Layer) -> Node:
    _require_equal_shapes(layer)
    error = operator.sub(*layer.pair)
    squares: Node = error * error
    return (squares.reduce("sum", 1) if len(squares.shape) > 1 else squares).reduce("mean") * 0.5


def _broadcast_to_tops(layer: Layer, entries: Sequence[Any], field: str) -> list[Any]:
    count = len(layer.spec.top)
    require(
        len(entries) in (1, count),
        f"needs one {field}, or one for each top, got {len(entries)} for {count}",
    )
    return [entries[k % len(entries)] for k in range(count)]


def lower_dummy_data(layer: Layer) -> list[Node]:
    options = layer.spec.dummy_data_param
    fillers = _broadcast_to_tops(
        layer, options.data_filler or [_make_constant_filler(0)], "data_filler"
    )
    if options.num:
        axes = ("num", "channels", "height", "width")
        shapes = [
            *zip(*(_broadcast_to_tops(layer, getattr(options, a), a) for a in axes), strict=True)
        ]
    else:
        shapes = [tuple(shape.dim) for shape in _broadcast_to_tops(layer, options.shape, "shape")]
    return [
        Node("fill", shape, attrs={"filler": filler})
        for shape, filler in zip(shapes, fillers, strict=True)
    ]


def lower_dropout(layer: Layer) -> Node:
    ratio = layer.spec.dropout_param.dropout_ratio
    return layer.x.apply("dropout", ratio=ratio) if layer.training else layer.x


LAYERS: dict[str, Callable[[Layer], Node | list[Node]]] = {
    "AbsVal": lambda layer: layer.x.apply("abs"),
    "ArgMax": lower_arg_max,
    "BatchNorm": lower_batch_norm,
    "Bias": lower_bias,
    "BNLL": lambda layer: layer.x.apply("softplus"),
    "Concat": lower_concat,
    "Convolution": lower_convolution,
    "Crop": lower_crop,
    "Deconvolution": lower_convolution,
    "DINOv2": lambda layer: declare_dinov2(layer.image, layer.declare_param),
    "Dropout": lower_dropout,
    "DummyData": lower_dummy_data,
    "Eltwise": lower_eltwise,
    "ELU": lambda layer: layer.x.apply("elu", alpha=layer.spec.elu_param.alpha),
    "EuclideanLoss": lower_euclidean_loss,
    "Exp": lower_exp,
    "Flatten": lower_flatten,
    "InnerProduct": lower_inner_product,
    "Log": lower_log,
    "LRN": lower_lrn,
    "MVN": lower_mvn,
    "Pooling": lower_pooling,
    "Power": lower_power,
    "PReLU": lower_prelu,
    "Reduction": lower_reduction,
    "ReLU": lambda layer: layer.x.apply("relu", slope=layer.spec.relu_param.negative_slope),
    "Reshape": lower_reshape,
    "Scale": lower_scale,
    "Sigmoid": lambda layer: layer.x.apply("sigmoid"),
    "Silence": lambda layer: [],
    "Slice": lower_slice,
    "Softmax": lambda layer: layer.x.apply(
        "softmax", axis=layer.resolve_axis(layer.spec.softmax_param.axis)
    ),
    "Split": lambda layer: [layer.x] * len(layer.spec.top),
    "TanH": lambda layer: layer.x.apply("tanh"),
    "Threshold": lambda layer: layer.x.apply(
        "threshold", make_constant(layer.spec.threshold_param.threshold)
    ),
    "Tile": lower_tile,
}
