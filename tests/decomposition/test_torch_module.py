"""`load_module`: agreement with `Decomposer`, gradients, and the conventions of `nn.Module`."""

import copy
import io
import pickle

import cv2
import numpy as np
import pytest
import torch
from helpers import ROOT, compute_relative_error
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import Decomposer, IntrinsicError
from caffe_intrinsic.formats.caffemodel import write_weights
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.methods.torch_resampling import downsample_planes
from caffe_intrinsic.torch import load_module
from caffe_intrinsic.zoo.catalogue import list_bundled_names

PIXELS = 48 * 64


def make_batch(*images):
    return torch.tensor(np.stack(images)).permute(0, 3, 1, 2)


def to_array(planes):
    return planes.permute(1, 2, 0).float().numpy(force=True)


@pytest.fixture(scope="module")
def loaded_module():
    return load_module("unet-small", pixels=PIXELS)


@pytest.fixture
def module(loaded_module):
    return copy.deepcopy(loaded_module)


@pytest.fixture
def batch(photo):
    return make_batch(decode_to_linear(photo), decode_to_linear(photo[::-1] // 2))


@pytest.mark.parametrize("model", [*list_bundled_names(), ROOT / "tests/released/0.4.0/two-pass"])
def test_each_image_of_a_batch_agrees_with_the_decomposer(model, photo):
    module = load_module(model, pixels=PIXELS)
    decomposer = Decomposer(model, pixels=PIXELS, exact=True)
    tall = np.tile(photo, (40, 1, 1))
    for source in (photo, photo[:37, :51], photo[:1, :1], tall[:, :1], tall[:131, :67]):
        images = [decode_to_linear(source) * gain for gain in (1, 30, 0)]
        images[1][: len(source) // 2] = 0
        geometry = {"depth": images[0][..., :1] + 1, "normals": images[0] - 0.5}
        tensors = {name: make_batch(*[layer] * 3) for name, layer in geometry.items()}
        with torch.no_grad():
            output = module(make_batch(*images), **tensors)
        for index, image in enumerate(images):
            expected = decomposer(image, **geometry)
            for name, planes in output._asdict().items():
                white = 1 if name == "albedo" else max(image.max(), 1)
                actual = to_array(planes[index])
                np.testing.assert_allclose(
                    actual, getattr(expected, name), rtol=1e-3, atol=1e-3 * white, strict=True
                )


@given(st.lists(st.integers(1, 40), min_size=4, max_size=4))
def test_downsampling_agrees_with_opencv(lengths):
    (height, old_height), (width, old_width) = sorted(lengths[:2]), sorted(lengths[2:])
    image = np.random.default_rng(0).random((old_height, old_width, 3), np.float32)
    expected = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    actual = downsample_planes(make_batch(image), (height, width))
    np.testing.assert_allclose(to_array(actual[0]), expected, atol=1e-5)


def test_uint8_and_srgb_floats_are_decoded(module, photo):
    expected = module(make_batch(decode_to_linear(photo))).albedo
    torch.testing.assert_close(module(make_batch(photo)).albedo, expected, atol=1e-4, rtol=0)
    actual = load_module("unet-small", pixels=PIXELS, srgb=True)(make_batch(photo) / 255).albedo
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_the_gradient_agrees_with_finite_differences(module, batch):
    module.double()
    image = (batch.double() + 0.01).requires_grad_()
    generator = torch.Generator().manual_seed(0)
    direction, weights = torch.randn(2, *image.shape, generator=generator, dtype=torch.float64)

    def compute_loss(image):
        return (sum(module(image)) * weights).sum()

    compute_loss(image).backward()
    step = 1e-8
    difference = compute_loss(image + step * direction) - compute_loss(image - step * direction)
    expected = difference.item() / (2 * step)
    assert (image.grad * direction).sum().item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("model", ["unet-large", "paper-albedo"])
@pytest.mark.parametrize("pixels", [PIXELS, None])
def test_black_pixels_give_finite_gradients(model, pixels, batch):
    module = load_module(model, pixels=pixels)
    batch[0, :, :50] = batch[1] = 0
    sum(module(batch.requires_grad_())).mean().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (batch, *module.parameters()))


@pytest.mark.parametrize("is_frozen", [True, False])
def test_it_trains_inside_another_network(module, batch, is_frozen):
    """A layer before a frozen module learns to undo a tint; otherwise the module itself does."""
    with torch.no_grad():
        target = module(batch).shading
    tint = torch.nn.Conv2d(3, 3, 1, groups=3, bias=False).requires_grad_(is_frozen)
    tint.weight.data = torch.tensor([1.3, 1, 0.7]).view(3, 1, 1, 1)
    network = torch.nn.Sequential(tint, module.requires_grad_(not is_frozen)).train()
    optimiser = torch.optim.Adam(network.parameters(), 0.03 if is_frozen else 3e-6)
    losses = []
    for _ in range(12):
        optimiser.zero_grad()
        losses.append((network(batch).shading - target).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert min(losses) < (0.1 if is_frozen else 0.6) * losses[0]


def test_weights_follow_state_dicts_copies_and_pickles(module, loaded_module, batch):
    original = module(batch).albedo
    with torch.no_grad():
        next(module.parameters()).mul_(0.5)
    expected = module.train()(batch).albedo
    assert (expected - original).abs().max() > 0.01
    assert torch.equal(loaded_module(batch).albedo, original)

    torch.save(module.state_dict(), file := io.BytesIO())
    state_dict = torch.load(io.BytesIO(file.getvalue()))
    restored = load_module("unet-small", pixels=PIXELS)
    assert torch.equal(torch.func.functional_call(restored, state_dict, batch).albedo, expected)
    restored.load_state_dict(state_dict, assign=True)
    for other in (restored, pickle.loads(pickle.dumps(module)), module.eval()):
        assert torch.equal(other(batch).albedo, expected)


def test_every_tensor_moves_to_the_device(module, batch):
    output = module.to("meta")(batch.to("meta"))
    assert all(layer.is_meta and layer.shape == batch.shape for layer in output)


def test_half_precision_changes_little(module, batch):
    expected = to_array(module(batch).albedo[0])
    with torch.autocast("cpu", torch.bfloat16):
        albedo = module(batch).albedo
    assert albedo.dtype == torch.float32
    assert 1e-4 < compute_relative_error(to_array(albedo[0]), expected) < 0.03
    albedo = module.half()(batch.half()).albedo
    assert albedo.dtype == torch.float16
    assert compute_relative_error(to_array(albedo[0]), expected) < 0.005


def test_a_net_with_other_layers_runs_at_any_size_and_pickles(photo, tmp_path):
    (tmp_path / "deploy.prototxt").write_text("""
        input: "x" input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }
        layer { name: "train" type: "BatchNorm" bottom: "x" top: "a" }
        layer { name: "one" type: "DummyData" top: "one" dummy_data_param { shape { dim: 3 } data_filler { value: 2 } } }
        layer { name: "b" type: "Scale" bottom: "a" bottom: "one" top: "b" }
        layer { name: "c" type: "Pooling" bottom: "b" top: "c" pooling_param { pool: AVE global_pooling: true } }
        layer { name: "fc.1" type: "InnerProduct" bottom: "c" top: "d" inner_product_param { num_output: 3 bias_term: false } }
        layer { name: "e" type: "Scale" bottom: "b" bottom: "d" top: "e" scale_param { axis: 0 } }
        layer { name: "f" type: "Sigmoid" bottom: "e" top: "shading" }""")
    statistics = [np.float32([1e5] * 3), np.float32([2e5] * 3), np.float32([1e6])]
    write_weights(tmp_path / "a.caffemodel", {"train": statistics, "fc.1": [np.eye(3, dtype="f4")]})
    module = pickle.loads(pickle.dumps(load_module(tmp_path))).half()
    actual = to_array(module(make_batch(photo, photo)).shading[1])
    np.testing.assert_allclose(actual, Decomposer(tmp_path)(photo).shading, atol=1e-3)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (torch.ones(3, 8, 8), {}, r"image must be N×3×H×W, got \(3, 8, 8\)"),
        (torch.ones(1, 8, 8, 3), {}, "image must be N×3×H×W"),
        (torch.ones(1, 3, 8, 8, dtype=torch.int64), {}, "got torch.int64"),
        (torch.ones(1, 3, 8, 8), {}, "needs depth"),
        (torch.ones(1, 3, 8, 8), {"depth": torch.ones(1, 1, 8, 9)}, "depth must be N×1×H×W like"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(IntrinsicError, match=message):
        load_module("paper-geometry")(image, **options)
