"""The blocks of a U-Net, from the image to its shading and highlights."""

from collections.abc import Callable
from dataclasses import dataclass

from .net import MSRA, Net

LOG_OFFSET = 0.006  # of the exposure level, added before each log
ADAPTER_RATE = 0.4  # lr_mult of DINOv2's low-rank adapters
PRIOR_WIDTH = 384
Features = dict[int, str]  # blobs, by the factor by which they are smaller than the image


@dataclass(frozen=True)
class Design:
    description: str
    size: tuple[int, int]  # at which `decompose` runs it
    encoder: Callable[[Net], Features]
    width: dict[int, int]  # of the decoder, by level
    convolutions: dict[int, int]  # 3x3 ones, by level
    blocks: dict[int, tuple[int, int]]  # residual ones: how many, and how much they widen
    learned_tint: bool = True
    has_prior: bool = False  # DINOv2 features enter the decoder
    second_pass: "Design | None" = None


def add_exposure_normalisation(net: Net) -> None:
    net.add_comment(f"""Exposure: level = (mean of I / mean of sqrt I)^2, which black areas
        do not lower. The net sees x = log(I / level + {LOG_OFFSET}), so exposure cannot change
        the albedo.""")
    mean, root_mean = net.add_mean("mean", "image", 1), net.add_power("root", "image", 0.5)
    per_root = net.add_power(
        "per_root_mean", net.add_mean("root_mean", root_mean, 1), -1, "shift: 1e-12"
    )
    level = net.add_power("level", net.add_product("root_level", mean, per_root), 2, "shift: 1e-9")
    exposed = net.add_scale("exposed", "image", net.add_power("gain", level, -1))
    net.add_layer("Log", "x1", [exposed], f"shift: {LOG_OFFSET}")
    net.add_comment("Names end in the factor by which a blob is smaller than the image.")
    for level in (2, 4, 8):
        net.add_pooling(f"x{level}", f"x{level // 2}")


def add_resnet_encoder(net: Net) -> Features:
    net.add_comment(
        "Encoder: the stem and first three stages of ResNet-18, which start from ImageNet."
    )
    encoder_rates = [0.5]
    features = {2: net.add_relu(net.add_conv_bn("conv1", "x1", 64, 7, "stride: 2", encoder_rates))}
    blob = net.add_pooling("pool1", "conv1", "MAX")
    for stage, width in enumerate((64, 128, 256), 1):
        for name in (f"layer{stage}.0", f"layer{stage}.1"):
            stride = "stride: 2" * (width != net.channels[blob])
            inner = net.add_relu(
                net.add_conv_bn(f"{name}.conv1", blob, width, 3, stride, encoder_rates)
            )
            inner = net.add_conv_bn(f"{name}.conv2", inner, width, 3, rates=encoder_rates)
            if stride:
                blob = net.add_conv_bn(f"{name}.downsample", blob, width, 1, stride, encoder_rates)
            blob = features[2 << stage] = net.add_relu(net.add_sum(name, blob, inner))
    return features


def add_plain_encoder(net: Net) -> Features:
    net.add_comment("Encoder.")
    features, blob = {}, "x1"
    for level, width in {2: 16, 4: 32, 8: 64, 16: 96}.items():
        blob = net.add_relu(net.add_conv_bn(f"down{level}", blob, width, 3, "stride: 2"))
        if level > 2:
            blob = net.add_relu(net.add_conv_bn(f"encode{level}", blob, width))
        features[level] = blob
    return features


def add_prior(net: Net, design: Design) -> Features:
    net.add_comment("""Prior: frozen DINOv2 features at 1/16, projected to the width of each decoder
        level. The DINOv2 layer is not Caffe's, so only the PyTorch engine runs this net.""")
    rates = f"param {{ lr_mult: {ADAPTER_RATE} }} " * 8
    blob = net.add_layer("DINOv2", "dinov2", ["exposed"], extra=rates)
    blob = net.add_relu(net.add_conv_bn("prior/reduce", blob, PRIOR_WIDTH, 1))
    blob = net.add_relu(net.add_conv_bn("prior/mix", blob, PRIOR_WIDTH, 3))
    fillers = 'bias_term: false weight_filler { type: "gaussian" std: 0.005 }'
    priors = {}
    for level, source in ((32, net.add_pooling("prior/pool", blob)), (16, blob)):
        priors[level] = net.add_convolution(
            f"prior{level}", source, design.width[level], 1, fillers
        )
    for level in (8, 4):
        geometry = f"kernel_size: {16 // level} stride: {16 // level}"
        settings = f"num_output: {design.width[level]} {geometry} {fillers}"
        upsampled = net.add_layer("Deconvolution", f"prior{level}/up", [blob], settings)
        priors[level] = net.add_layer("Crop", f"prior{level}", [upsampled, f"x{level}"])
    return priors


def add_residual_blocks(net: Net, design: Design, blob: str, level: int) -> str:
    count, factor = design.blocks.get(level, (0, 0))
    width = design.width[level]
    for name in (f"context{level}{chr(ord('a') + k)}" for k in range(count)):
        expanded_width = width * factor
        inner = net.add_relu(net.add_conv_bn(f"{name}/widen", blob, expanded_width, 1))
        inner = net.add_relu(
            net.add_conv_bn(f"{name}/spread", inner, expanded_width, 5, f"group: {expanded_width}")
        )
        inner = net.add_conv_bn(f"{name}/mix", inner, width, 1, start=" filler { value: 0.2 }")
        blob = net.add_sum(name, blob, inner)
    return blob


def add_decoder(net: Net, design: Design, encoded: Features) -> Features:
    priors = add_prior(net, design) if design.has_prior else {}
    net.add_comment(
        "Context: a coarser level, and an average over the image for the light's colour."
    )
    blob = net.add_relu(net.add_conv_bn("down32", encoded[16], design.width[32], 3, "stride: 2"))
    if priors:
        blob = net.add_sum("merge32", blob, priors[32])
    survey = net.add_relu(net.add_convolution("survey", blob, design.width[32], 1, MSRA))
    blob = net.add_layer("Bias", "informed", [blob, net.add_mean("summary", survey, 2)], "axis: 0")
    net.add_comment(
        "Residual blocks with one 5x5 filter for each channel see far with few weights."
    )
    blob, features = add_residual_blocks(net, design, blob, 32), {}
    for level in (16, 8, 4, 2):
        net.add_comment(f"Decoder at 1/{level}: repeat each pixel, and add the encoder's features.")
        width, skip = design.width[level], encoded[level]
        if net.channels[blob] != width:
            blob = net.add_convolution(f"narrow{2 * level}", blob, width)
        if net.channels[skip] != width:
            skip = net.add_convolution(f"skip{level}", skip, width)
        blob = net.add_layer(
            "Crop", f"fit{level}", [net.add_upsample2x(f"up{level}", blob, width, False), skip]
        )
        prior = [priors[level]] if level in priors else []
        blob = net.add_sum(f"merge{level}", blob, skip, *prior)
        count = design.convolutions[level]
        for letter in "abcdefgh"[:count]:
            blob = net.add_relu(
                net.add_conv_bn(f"decode{level}{letter * (count > 1)}", blob, width)
            )
        blob = features[level] = add_residual_blocks(net, design, blob, level)
    return features


def add_shadow_tint(net: Net, features: Features, bands: dict[int, tuple[str, str]]) -> str:
    """`bands` has the image's detail and the shading's, by level."""
    net.add_comment("""Sun and sky differ in colour, so shadows do. At the edges that the net
        trusts, fit the albedo's colour to the shading's brightness, and move that tint to the
        shading.""")
    products, squares = [], []
    for level, (detail, shading_detail) in bands.items():
        step = net.add_channel_sum(f"step{level}", shading_detail, 1 / 3)
        confidence = net.add_head(f"trust{level}", features[level], 1, -1)
        confidence = net.add_layer("Sigmoid", f"trust{level}/share", [confidence])
        trusted = net.add_product(
            f"trusted{level}", net.add_channel_tile(f"trust{level}/rgb", confidence), step
        )
        left = net.add_difference(f"left{level}", detail, shading_detail)
        colour = net.add_difference(
            f"colour{level}", left, net.add_channel_sum(f"left{level}/grey", left, 1 / 3)
        )
        for sums, other in ((products, colour), (squares, step)):
            name = f"{other}/moment"
            sums.append(net.add_mean(f"{name}/mean", net.add_product(name, trusted, other), 2))
    per_square = net.add_power("per_square", net.add_sum("squares", *squares), -1, "shift: 1e-4")
    slope = net.add_product("tint_slope", net.add_sum("products", *products), per_square)
    brightness = net.add_power(
        "brightness2", net.add_channel_sum("s2/grey", "s2", 1 / 3), 1, "shift: -1"
    )
    return net.add_sum("tinted2", "s2", net.add_scale("tint2", brightness, slope))


def add_log_shading(net: Net, design: Design, features: Features) -> str:
    net.add_comment("""Log shading s, coarse to fine. Each level adds an offset and a gated
        fraction of the image's own detail, so edges stay sharp without full-size features:
        s = up(s) + offset + sum over RGB of gate * (x - up(x))
        Upsampled blobs are divided by upsampled ones, or they would fade at the border.""")
    s, bands = "", {}
    for level in (8, 4, 2):
        names = [f"offset{level}", f"gate{level}", *["coarse_gate1"] * (level == 2)]
        head = net.add_head(f"head{level}", features[level], 3 * len(names), 0.14)
        offset, gate, *_ = net.add_slice(f"parts{level}", head, names)
        x = f"x{level}"
        if s:
            x = net.add_difference(
                f"detail{level}",
                x,
                net.add_bilinear_upsample(f"smooth{level}", f"x{2 * level}", level),
            )
        fraction = net.add_channel_sum(f"share{level}", net.add_product(f"gated{level}", gate, x))
        if s:
            bands[level] = x, net.add_sum(f"lit{level}", offset, fraction)
            s = net.add_sum(
                f"s{level}", net.add_bilinear_upsample(f"base{level}", s, level), bands[level][1]
            )
        else:
            s = net.add_sum(f"s{level}", offset, fraction)
    net.add_bilinear_upsample("smooth8", net.add_pooling("x16", "x8"), 8)
    if design.learned_tint:
        shading_detail = net.add_difference(
            "lit8", "s8", net.add_bilinear_upsample("base8", net.add_pooling("s16", "s8"), 8)
        )
        s = add_shadow_tint(
            net,
            features,
            {4: bands[4], 8: (net.add_difference("detail8", "x8", "smooth8"), shading_detail)},
        )
    net.add_comment("The last level has no offset.")
    detail = net.add_difference("detail1", "x1", net.add_bilinear_upsample("smooth1", "x2", 1))
    fraction = net.add_channel_sum(
        "share1",
        net.add_product("gated1", net.add_bilinear_upsample("gate1", "coarse_gate1", 1), detail),
    )
    return net.add_sum("s1", net.add_bilinear_upsample("base1", s, 1), fraction)


def add_highlights(net: Net, design: Design, features: Features) -> str:
    net.add_comment("""Highlights have the light's colour, and are a fraction of the most that
        fits: the shading times the albedo's weakest channel.""")
    # A highlight is brighter and paler than what surrounds it, at some scale.
    around = net.add_bilinear_upsample("gloss/around", "smooth8", 4)
    inputs = [
        net.add_difference("gloss/bright", "x4", around),
        net.add_difference("gloss/albedo", "x4", "s4"),
        "detail4",
    ]
    blob = net.add_layer(
        "Concat", "gloss/seen", [*inputs, net.add_convolution("gloss/known", features[4], 7)]
    )
    for name in ("gloss4a", "gloss4b"):
        blob = net.add_relu(net.add_convolution(name, blob, 16, 3, MSRA))
    coarse = net.add_upsample2x("gloss4/up", net.add_convolution("gloss4", blob, 8), 8, False)
    fine = net.add_sum(
        "gloss2",
        net.add_convolution("gloss2/known", features[2], 8, 1, MSRA),
        net.add_convolution("gloss2/seen", "detail2", 8),
    )
    hidden = net.add_relu(
        net.add_sum("gloss", net.add_layer("Crop", "gloss4/fit", [coarse, fine]), fine)
    )
    fraction = net.add_layer("Sigmoid", "gloss_share2", [net.add_head("gloss_head", hidden, 1, -3)])
    fraction = net.add_bilinear_upsample(
        "gloss_share1", net.add_channel_tile("gloss_share2/rgb", fraction), 1
    )
    darkest = net.add_layer(
        "Eltwise", "darkest", net.add_channel_slice("darkness"), "operation: MAX"
    )
    upper_bound = net.add_layer(
        "Exp",
        "gloss_room",
        [net.add_difference("log_room", "s1", net.add_channel_tile("darkest/rgb", darkest))],
    )
    return net.add_product("gloss1", fraction, upper_bound)


def add_second_pass(net: Net, design: Design, shading: str, highlights: str) -> tuple[str, str]:
    net.add_comment("""A second U-Net splits the image with half of that shading, in the log,
        taken out. That is an easier image, and the two nets err in different places.""")
    half = net.add_power("half_shading", shading, 0.5, "shift: 1e-12")
    relit_image = net.add_product(
        "half_lit", "exposed", net.add_power("per_half_shading", half, -1)
    )
    net.add_power(
        "second/image", relit_image, 1, "shift: 1e-10"
    )  # or its root would have no slope at black
    add_network(net.make_prefixed_net("second/"), design)
    net.add_comment("The geometric mean of the two shadings, and the mean of the two highlights.")
    product = net.add_product("shadings", shading, half, "second/shading")
    second_gloss = net.add_product("second_gloss", half, "second/highlights")
    return (
        net.add_power("mean_shading", product, 0.5, "shift: 1e-20"),
        net.add_sum("mean_gloss", highlights, second_gloss, coefficients=(0.5, 0.5)),
    )


def add_network(net: Net, design: Design, prefix: str = "") -> tuple[str, str]:
    """Add the whole net, and return its shading and highlights at the image's exposure level."""
    add_exposure_normalisation(net)
    features = add_decoder(net, design, design.encoder(net))
    s = add_log_shading(net, design, features)
    net.add_comment("Back to linear light. s is held below x + 8, so that Exp cannot overflow.")
    excess = net.add_relu(
        net.add_power("excess", net.add_difference("darkness", s, "x1"), 1, "shift: -8")
    )
    shading = net.add_layer("Exp", "relative_shading", [net.add_difference("bounded", s, excess)])
    highlights = add_highlights(net, design, features)
    if design.second_pass:
        shading, highlights = add_second_pass(net, design.second_pass, shading, highlights)
    net.add_layer("Scale", "unexpose", [shading, "level"], "axis: 0", [f"{prefix}shading"])
    net.add_layer(
        "Scale", "unexpose_gloss", [highlights, "level"], "axis: 0", [f"{prefix}highlights"]
    )
    return shading, highlights
