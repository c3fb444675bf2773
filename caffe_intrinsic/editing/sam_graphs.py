"""SAM 2.1 tiny (Ravi et al., 2024) as two ONNX graphs, built from its safetensors weights.

ONNX Runtime is in the base install, so selecting objects needs no PyTorch. Feature maps are
(height, width, channels), and token sequences are (batch, count, channels).
"""

import cv2
import numpy as np

from ..formats.onnx_schema import make_value_info
from ..formats.onnx_writer import RUNTIME_DOMAIN, OnnxWriter, Tensor

Weights = dict[str, np.ndarray]

INPUT_SIDE = 1024
EMBEDDING_SIDE = 64
MASK_SIDE = 256
MASK_COUNT = 4  # one for an unambiguous prompt, then three alternatives for a single point
DECODER_WIDTH = 256
DECODER_HEAD_COUNT = 8
# The block count and the window side of each stage of the Hiera encoder.
STAGES = ((1, 8), (2, 4), (7, 14), (2, 7))
GLOBAL_ATTENTION_BLOCKS = (5, 7, 9)
ENCODER_HEAD_WIDTH = 96
FEATURE_SHAPES = {
    "stride4": (MASK_SIDE, MASK_SIDE, 32),
    "stride8": (128, 128, 64),
    "stride16": (1, EMBEDDING_SIDE**2, DECODER_WIDTH),
}
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# The rows of the prompt encoder's `point_embed`.
EXCLUDED_POINT, INCLUDED_POINT, BOX_TOP_LEFT, BOX_BOTTOM_RIGHT = range(4)


def _apply_linear(weights: Weights, name: str, x: Tensor) -> Tensor:
    """Apply a linear layer, or a 1×1 convolution, along the last axis."""
    matrix = weights[f"{name}.weight"]
    return x.op("MatMul", matrix.reshape(len(matrix), -1).T.copy()).op(
        "Add", weights[f"{name}.bias"]
    )


def _apply_layer_norm(weights: Weights, name: str, x: Tensor, epsilon: float = 1e-6) -> Tensor:
    affine = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return x.op("LayerNormalization", *affine, epsilon=epsilon)


def _apply_gelu(x: Tensor) -> Tensor:
    return x.op(f"{RUNTIME_DOMAIN}.Gelu")


def _apply_attention(query: Tensor, key: Tensor, value: Tensor, head_count: int) -> Tensor:
    return query.op(f"{RUNTIME_DOMAIN}.MultiHeadAttention", key, value, num_heads=head_count)


def _reshape(x: Tensor, *shape: int) -> Tensor:
    return x.op("Reshape", list(shape))


def _pool_tokens(x: Tensor, side: int, width: int) -> Tensor:
    """Return the 2×2 maxima of square maps of `side`, as (batch, count, `width`) tokens."""
    pairs = _reshape(x, -1, 2, side * width).op("ReduceMax", [1])
    return _reshape(_reshape(pairs, -1, 2, width).op("ReduceMax", [1]), -1, side**2 // 4, width)


def _swap_window_axes(x: Tensor, *shape: int) -> Tensor:
    return _reshape(x, *shape, -1).op("Transpose", perm=(0, 2, 1, 3))


def _build_encoder_block(
    weights: Weights, name: str, x: Tensor, side: int, window_side: int
) -> Tensor:
    """Add a Hiera block on a map of `side`. One that widens the map also halves its side."""
    width, input_width = weights[f"{name}.attn.qkv.weight"].shape
    width //= 3
    window_count = -(-side // window_side)
    padding = window_count * window_side - side
    normalised = _apply_layer_norm(weights, f"{name}.layer_norm1", x)
    windows = normalised.op("Pad", [0, 0, 0, padding, padding, 0])
    windows = _swap_window_axes(windows, window_count, window_side, window_count)
    windows = _reshape(windows, -1, window_side**2, input_width)
    matrices = np.split(weights[f"{name}.attn.qkv.weight"], 3)
    biases = np.split(weights[f"{name}.attn.qkv.bias"], 3)
    query, key, value = (
        windows.op("MatMul", matrix.T.copy()).op("Add", bias)
        for matrix, bias in zip(matrices, biases, strict=True)
    )
    if width != input_width:
        query = _pool_tokens(query, window_side, width)
        x = _pool_tokens(_apply_linear(weights, f"{name}.proj", normalised), side, width)
        side //= 2
        window_side //= 2
        x = _reshape(x, side, side, width)
    attended = _apply_attention(query, key, value, width // ENCODER_HEAD_WIDTH)
    attended = _swap_window_axes(attended, window_count, window_count, window_side)
    attended = _reshape(attended, window_count * window_side, -1, width)
    x += _apply_linear(weights, f"{name}.attn.proj", attended.op("Slice", [0, 0], [side, side]))
    hidden = _apply_layer_norm(weights, f"{name}.layer_norm2", x)
    hidden = _apply_gelu(_apply_linear(weights, f"{name}.mlp.proj_in", hidden))
    return x + _apply_linear(weights, f"{name}.mlp.proj_out", hidden)


def _embed_patches(weights: Weights, image: Tensor) -> Tensor:
    name = "vision_encoder.backbone"
    image = image.op("Sub", np.array(IMAGENET_MEAN)).op("Div", np.array(IMAGENET_STD))
    patches = image.op("Transpose", perm=(0, 3, 1, 2)).op(
        "Conv",
        weights[f"{name}.patch_embed.projection.weight"],
        weights[f"{name}.patch_embed.projection.bias"],
        strides=(4, 4),
        pads=(3, 3, 3, 3),
    )
    background, window = (
        weights[f"{name}.{key}"][0].transpose(1, 2, 0) for key in ("pos_embed", "pos_embed_window")
    )
    positions = cv2.resize(background, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_CUBIC)
    positions += np.tile(window, (MASK_SIDE // len(window), MASK_SIDE // len(window), 1))
    return patches.op("Squeeze", [0]).op("Transpose", perm=(1, 2, 0)) + positions


def build_encoder(weights: Weights, external_data: Weights) -> bytes:
    """Return the graph from `image`, sRGB in 0..1, to the features of FEATURE_SHAPES."""
    writer = OnnxWriter()
    x = _embed_patches(weights, Tensor(writer, "image"))
    side = MASK_SIDE
    block_index = 0
    levels = []
    for stage_index, (block_count, window_side) in enumerate(STAGES):
        for index_in_stage in range(block_count):
            is_pooling = stage_index > 0 and index_in_stage == 0
            block_window_side = STAGES[stage_index - 1][1] if is_pooling else window_side
            if block_index in GLOBAL_ATTENTION_BLOCKS:
                block_window_side = side
            name = f"vision_encoder.backbone.blocks.{block_index}"
            x = _build_encoder_block(weights, name, x, side, block_window_side)
            side //= 2 if is_pooling else 1
            block_index += 1
        levels.append(_apply_linear(weights, f"vision_encoder.neck.convs.{3 - stage_index}", x))
    embedding = levels[2] + levels[3].op("Resize", None, np.array([2, 2, 1]))
    embedding = embedding.op("Add", weights["no_memory_embedding"])
    embedding = embedding.op("Add", weights["prompt_encoder.no_mask_embed.weight"])
    features = (
        _apply_linear(weights, "mask_decoder.conv_s0", levels[0]),
        _apply_linear(weights, "mask_decoder.conv_s1", levels[1]),
        _reshape(embedding, *FEATURE_SHAPES["stride16"]),
    )
    outputs = [
        (feature.name, make_value_info(*item))
        for feature, item in zip(features, FEATURE_SHAPES.items(), strict=True)
    ]
    inputs = [make_value_info("image", (1, INPUT_SIDE, INPUT_SIDE, 3))]
    return writer.serialise(inputs, outputs, external_data)


def _encode_positions(weights: Weights, positions: np.ndarray) -> np.ndarray:
    """Return the Fourier features of (N, 2) `positions`: x and y as fractions of the image."""
    frequencies = weights["prompt_encoder.shared_embedding.positional_embedding"]
    phases = 2 * np.pi * (2 * positions - 1) @ frequencies
    return np.hstack([np.sin(phases), np.cos(phases)])


def embed_prompt(weights: Weights, positions: np.ndarray, labels: list[int]) -> np.ndarray:
    """Return the decoder's `tokens` for (N, 2) fractional `positions` and their N `labels`."""
    tokens = [
        *(
            weights[f"mask_decoder.{n}.weight"]
            for n in ("obj_score_token", "iou_token", "mask_tokens")
        ),
        _encode_positions(weights, positions)
        + weights["prompt_encoder.point_embed.weight"][labels],
        weights["prompt_encoder.not_a_point_embed.weight"],
    ]
    return np.concatenate(tokens, dtype=np.float32)[None]


def _apply_mlp(weights: Weights, name: str, x: Tensor) -> Tensor:
    for layer in ("proj_in", "layers.0"):
        if f"{name}.{layer}.weight" in weights:
            x = _apply_linear(weights, f"{name}.{layer}", x).op("Relu")
    return _apply_linear(weights, f"{name}.proj_out", x)


def _build_two_way_transformer(
    weights: Weights, prompt: Tensor, image: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the tokens and the image embedding, after each has attended to the other."""
    centres = np.indices((EMBEDDING_SIDE, EMBEDDING_SIDE))[::-1].reshape(2, -1).T + 0.5
    positions = Tensor(
        image.writer, image.writer.constant(_encode_positions(weights, centres / EMBEDDING_SIDE))
    )

    def attend(name: str, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query = _apply_linear(weights, f"{name}.q_proj", query)
        key = _apply_linear(weights, f"{name}.k_proj", key)
        value = _apply_linear(weights, f"{name}.v_proj", value)
        attended = _apply_attention(query, key, value, DECODER_HEAD_COUNT)
        return _apply_linear(weights, f"{name}.o_proj", attended)

    def normalise(name: str, x: Tensor) -> Tensor:
        return _apply_layer_norm(weights, name, x, 1e-5)

    tokens = prompt
    for index in range(2):
        name = f"mask_decoder.transformer.layers.{index}"
        query = tokens + prompt if index else tokens
        update = attend(f"{name}.self_attn", query, query, tokens)
        tokens = normalise(f"{name}.layer_norm1", tokens + update if index else update)
        keys = image + positions
        tokens += attend(f"{name}.cross_attn_token_to_image", tokens + prompt, keys, image)
        tokens = normalise(f"{name}.layer_norm2", tokens)
        tokens += _apply_mlp(weights, f"{name}.mlp", tokens)
        tokens = normalise(f"{name}.layer_norm3", tokens)
        image += attend(f"{name}.cross_attn_image_to_token", keys, tokens + prompt, tokens)
        image = normalise(f"{name}.layer_norm4", image)
    name = "mask_decoder.transformer"
    tokens += attend(f"{name}.final_attn_token_to_image", tokens + prompt, image + positions, image)
    return normalise(f"{name}.layer_norm_final_attn", tokens), image


def _upscale_features(weights: Weights, name: str, x: Tensor, side: int) -> Tensor:
    """Apply a 2×2 transposed convolution of stride 2 to a map of `side`."""
    kernel = weights[f"{name}.weight"].transpose(0, 2, 3, 1)
    blocks = _swap_window_axes(x.op("MatMul", kernel.reshape(len(kernel), -1)), side, side, 2)
    return _reshape(blocks, 2 * side, 2 * side, -1).op("Add", weights[f"{name}.bias"])


def build_decoder(weights: Weights, external_data: Weights) -> bytes:
    """Return the graph from `tokens` and the features to each mask's `logits` and predicted IoU."""
    writer = OnnxWriter()
    stride4, stride8, stride16 = (Tensor(writer, name) for name in FEATURE_SHAPES)
    tokens, image = _build_two_way_transformer(weights, Tensor(writer, "tokens"), stride16)
    image = _upscale_features(weights, "mask_decoder.upscale_conv1", image, EMBEDDING_SIDE)
    image = _apply_layer_norm(weights, "mask_decoder.upscale_layer_norm", image + stride8)
    image = _apply_gelu(image)
    image = _upscale_features(weights, "mask_decoder.upscale_conv2", image, 2 * EMBEDDING_SIDE)
    image = _apply_gelu(image + stride4)

    def read_token(name: str, index: int) -> Tensor:
        return _apply_mlp(weights, f"mask_decoder.{name}", tokens.op("Gather", [index], axis=1))

    filters = [read_token(f"output_hypernetworks_mlps.{i}", 2 + i) for i in range(MASK_COUNT)]
    filter_matrix = filters[0].op("Concat", *filters[1:], axis=1).op("Squeeze", [0])
    logits = image.op("MatMul", filter_matrix.op("Transpose")).op("Transpose", perm=(2, 0, 1))
    scores = _reshape(read_token("iou_prediction_head", 1).op("Sigmoid"), MASK_COUNT)
    inputs = [make_value_info(*item) for item in FEATURE_SHAPES.items()]
    inputs.append(make_value_info("tokens", (1, "count", DECODER_WIDTH)))
    outputs = [
        (logits.name, make_value_info("logits", (MASK_COUNT, MASK_SIDE, MASK_SIDE))),
        (scores.name, make_value_info("scores", (MASK_COUNT,))),
    ]
    return writer.serialise(inputs, outputs, external_data)
