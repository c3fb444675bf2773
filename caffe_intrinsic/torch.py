"""Any model as a differentiable PyTorch module. Needs the `torch` extra."""

from .decomposition.inputs import check_inference_pixels
from .decomposition.torch_module import DecompositionModule, Layers
from .methods.network import Network
from .system.files import PathLike
from .zoo.catalogue import DEFAULT_MODEL, find_model

__all__ = ["DecompositionModule", "Layers", "load_module"]


def load_module(
    model: PathLike = DEFAULT_MODEL, *, pixels: int | None = None, srgb: bool = False
) -> DecompositionModule:
    """Load a model as a `torch.nn.Module` from N×3×H×W images to their `Layers`.

    The module is on the CPU, in evaluation mode, and its weights require gradients. Batch
    normalisation is folded into the convolutions, so `train` and `eval` give the same results.

    Parameters
    ----------
    model : str or path
        A zoo name, a model directory or its caffemodel.
    pixels : int, optional
        The inference resolution, as for `Decomposer`.
    srgb : bool
        Take float images as sRGB in 0..1, as torchvision gives them, and not as linear light.
    """
    check_inference_pixels(pixels)
    network = Network(find_model(model), "cpu", pixels, threads=0, exact=True)
    return DecompositionModule(network, srgb).eval()
