"""The prototxt files that make a run directory self-contained."""

import re

from ..engines.deploy import derive_deploy
from ..engines.graph import build_graph, get_declared_inputs
from ..errors import IntrinsicError
from ..formats import prototxt
from ..formats.schema import Message
from .config import TrainingConfig

TEST_NET_FILE = "test.prototxt"


def _strip_training_fields(net: Message) -> list[Message]:
    """Return the net's layers, stripped in place of the fields that only training uses."""
    layers = [layer for layer in net.layer if layer.type != "Input"]
    for layer in layers:
        layer.ClearField("param")
        if layer.HasField("convolution_param"):
            layer.convolution_param.ClearField("weight_filler")
            layer.convolution_param.ClearField("bias_filler")
    return layers


def _build_deploy_text(config: TrainingConfig) -> str | None:
    """Return the deploy.prototxt next to the training net, or a derived one if it is stale."""
    deploy_path = (config.train.path or config.path).with_name("deploy.prototxt")
    existing_text = prototxt.read_text(deploy_path) if deploy_path.exists() else None
    shapes: dict[str, tuple[int, ...]] = {
        top: (1, data_source.get_row_shape(top)[0], 240, 320)
        for data_source in config.train.data_sources
        for top in data_source.layer.top
        if data_source.get_row_shape(top)
    }
    existing_net = prototxt.parse_message(
        existing_text or "", "NetParameter", deploy_path, strict=False
    )
    shapes |= {
        name: shape
        for name, shape in get_declared_inputs(existing_net).items()
        if shape[:2] == shapes.get(name, ())[:2]
    }
    try:
        derived = derive_deploy(
            prototxt.parse_message(config.train.read_text(), "NetParameter", ""), shapes
        )
        if derived is None:
            return existing_text
        build_graph(derived)
    except IntrinsicError:  # a net that only real Caffe understands
        return existing_text
    text = prototxt.format_message(derived)
    return (
        existing_text
        if _strip_training_fields(existing_net) == _strip_training_fields(derived)
        else text
    )


def build_prototxt_copies(config: TrainingConfig, include_deploy: bool) -> dict[str, str]:
    """Return the text of each file by name. The solver refers to the other copies."""
    solver = prototxt.read_text(config.path)
    texts = {}
    test = config.test
    if test and test.path and config.solver.test_net and not config.solver.test_net_param:
        solver = re.sub(r"""\btest_net\s*:\s*(["']).*?\1""", f'test_net: "{TEST_NET_FILE}"', solver)
        texts[TEST_NET_FILE] = test.read_text()
    texts["train_val.prototxt"] = config.train.read_text()
    texts["solver.prototxt"] = prototxt.localise_solver(solver, config.solver.max_iter)
    if include_deploy and (deploy := _build_deploy_text(config)):
        texts["deploy.prototxt"] = deploy
    return texts
