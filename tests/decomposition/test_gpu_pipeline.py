"""`Decomposer(device="cuda")`. All but the CUDA graphs is also tested on the CPU."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import compute_relative_error, run_cli

from caffe_intrinsic import Decomposer, IntrinsicError, VideoDecomposer
from caffe_intrinsic.decomposition.batching import iter_batches
from caffe_intrinsic.engines import to_torch
from caffe_intrinsic.images.colour import decode_to_linear
from caffe_intrinsic.images.read import LinearImage
from caffe_intrinsic.torch import load_module

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
PIXELS = 48 * 64
FLOAT16_TOLERANCE = 5e-3


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def load_decomposers(request, monkeypatch):
    """Loads a model for "cuda", and for the CPU in float32."""
    if request.param == "cpu":
        monkeypatch.setattr(to_torch, "parse_device", lambda _: torch.device("cpu"))
    return lambda model, exact=True: (
        Decomposer(model, "cuda", pixels=PIXELS, exact=exact),
        Decomposer(model, pixels=PIXELS, exact=True),
    )


def assert_results_agree(actual, expected, tolerance=1e-4):
    assert compute_relative_error(actual.albedo, expected.albedo) < tolerance
    assert compute_relative_error(actual.shading, expected.shading) < tolerance
    np.testing.assert_allclose(actual.highlights, expected.highlights, 10 * tolerance, 0.02)
    np.testing.assert_allclose(actual.image, expected.image, rtol=1e-4)
    np.testing.assert_array_equal(actual.alpha, expected.alpha)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("model", ["unet-large", "unet-small", "paper-shading", "paper-albedo"])
def test_results_agree_with_the_cpu(load_decomposers, model, exact, photo):
    decomposer, reference = load_decomposers(model, exact)
    tolerance = 1e-4 if exact else FLOAT16_TOLERANCE
    for image in (photo, photo[:31, :45]):
        assert_results_agree(decomposer(image), reference(image), tolerance)


def test_options_later_refinement_and_video_agree_with_the_cpu(load_decomposers, photo):
    decomposers = load_decomposers("unet-small")
    mask = np.indices(photo.shape[:2])[0] > 20
    for run in (
        lambda decomposer: decomposer(photo, mask),
        lambda decomposer: decomposer(photo, tileable=True),
        lambda decomposer: decomposer(photo, detail=0.5),
        lambda decomposer: decomposer(photo).with_detail(0.5),
        lambda decomposer: VideoDecomposer(decomposer)(photo),
        lambda decomposer: next(decomposer.map([photo], mask=mask)),
        lambda decomposer: pickle.loads(pickle.dumps(decomposer))(photo),
    ):
        assert_results_agree(*map(run, decomposers))


def test_geometry_reaches_the_network(load_decomposers, photo):
    image = decode_to_linear(photo)
    geometry = {"depth": image[..., 0] + 1, "normals": image - 0.5}
    decomposers = load_decomposers("paper-geometry")
    assert_results_agree(*(decomposer(photo, **geometry) for decomposer in decomposers))


def test_values_that_overflow_float16_are_computed_in_float32(load_decomposers, photo):
    image = decode_to_linear(photo) * 1e6
    decomposers = load_decomposers("paper-shading", exact=False)
    assert_results_agree(*(decomposer(image) for decomposer in decomposers))


def test_map_keeps_the_order_across_batches_and_raises_an_error_in_turn(load_decomposers, photo):
    decomposer, reference = load_decomposers("unet-small")
    images = [np.roll(photo, 9 * k, 1) for k in range(10)]
    images += [np.dstack([photo, photo[..., 0] // 128 * 255]), photo[:40], photo[40:80]]
    results = decomposer.map([*images, np.ones((4, 4, 9))], bgr=True)
    for image in images:
        assert_results_agree(next(results), reference(image, bgr=True))
    with pytest.raises(IntrinsicError, match="shape"):
        next(results)


def test_a_batch_has_one_size_and_a_bounded_pixel_count():
    sizes = [(9, 9)] * 10 + [(9, 8)] + [(2160, 3840)] * 3 + [(6000, 4000)] * 2
    images = (LinearImage(np.broadcast_to(0, (*size, 3))) for size in sizes)
    assert list(map(len, iter_batches(images))) == [8, 2, 1, 2, 1, 1, 1]


@needs_gpu
@pytest.mark.parametrize("exact", [True, False])
def test_replayed_graphs_follow_their_input_in_any_thread(exact, photo):
    decomposer = Decomposer("unet-large", "cuda", exact=exact)
    reference = Decomposer("unet-large", exact=True)
    images = [np.roll(photo, 9 * k, 1)[: 90 + k % 2] for k in range(12)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(decomposer, images))
    module = decomposer.method._get_device_module(decomposer.method.dtypes[0])
    assert len(module.net.captured_calls) == 2
    for image, result in zip(images, results, strict=True):
        assert_results_agree(result, reference(image), 1e-4 if exact else FLOAT16_TOLERANCE)


@needs_gpu
def test_the_module_trains_under_autocast_and_its_tensors_can_be_decomposed(photo):
    module = load_module("unet-large", pixels=PIXELS).cuda()
    batch = torch.tensor(decode_to_linear(photo)).cuda().permute(2, 0, 1)[None].requires_grad_()
    with torch.autocast("cuda"):
        albedo = module(batch).albedo
    albedo.sum().backward()
    assert batch.grad.isfinite().all() and batch.grad.any()
    expected = Decomposer("unet-large", pixels=PIXELS, exact=True)(batch).albedo
    actual = albedo[0].permute(1, 2, 0).numpy(force=True)
    assert compute_relative_error(actual, expected) < FLOAT16_TOLERANCE


def test_a_gpu_run_does_not_report_its_options_as_ignored(photo, tmp_path, monkeypatch):
    messages = []
    monkeypatch.setattr("caffe_intrinsic.jobs.batch.log_message", messages.append)
    monkeypatch.setattr(to_torch, "parse_device", lambda _: torch.device("cpu"))
    np.save(tmp_path / "photo.npy", decode_to_linear(photo))
    options = ["--device", "cuda", "--model", "unet-small", "--exact", "--highlights"]
    run_cli("decompose", tmp_path / "photo.npy", "-o", tmp_path / "out", *options)
    assert not messages
    run_cli(
        "decompose",
        tmp_path / "photo.npy",
        "-o",
        tmp_path / "b",
        *options[:3],
        "retinex",
        "--highlights",
    )
    assert [message.split()[0] for message in messages] == ["--device", "--highlights"]
