"""Upgrades V1 nets and deprecated solver fields in place, as Caffe does on reading."""

from ..errors import IntrinsicError
from .schema import Message, get_enum_name

# The other names are the enum's words, capitalised and joined.
_IRREGULAR_NAMES = (
    "AbsVal AdaDelta AdaGrad ArgMax BNLL HDF5Data HDF5Output Im2col LRN MVN ReLU RMSProp"
)
_TYPE_NAMES = {name.upper(): name for name in [*_IRREGULAR_NAMES.split(), "SGD", "TanH"]} | {
    "NONE": "",
    "SOFTMAXLOSS": "SoftmaxWithLoss",
}
# V1 has a list for each setting of a layer's blobs.
_PARAM_SPEC_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
_DATA_PARAMETER_FIELDS = {
    "Data": "data_param",
    "ImageData": "image_data_param",
    "WindowData": "window_data_param",
}


def _get_type_name(message: Message, field: str) -> str:
    camel_case_name = get_enum_name(message, field).title().replace("_", "")
    return _TYPE_NAMES.get(camel_case_name.upper(), camel_case_name)


def _upgrade_layer(v1_layer: Message, layer: Message) -> None:
    for field, value in v1_layer.ListFields():
        if field.name == "name":
            layer.name = value
        elif field.name == "type":
            layer.type = _get_type_name(v1_layer, "type")
        elif field.name in _PARAM_SPEC_FIELDS:
            for index, setting in enumerate(value):
                spec = layer.param[index] if index < len(layer.param) else layer.param.add()
                setattr(spec, _PARAM_SPEC_FIELDS[field.name], setting)
        else:
            getattr(layer, field.name).MergeFrom(value)
    if layer.type in _DATA_PARAMETER_FIELDS:
        data_parameter = getattr(layer, _DATA_PARAMETER_FIELDS[layer.type])
        for name in filter(data_parameter.HasField, ("scale", "mean_file", "crop_size", "mirror")):
            setattr(layer.transform_param, name, getattr(data_parameter, name))
            data_parameter.ClearField(name)


def upgrade_net(net: Message) -> None:
    """Convert V1 layers. A net with V0 layers is left unchanged, for Caffe to upgrade."""
    if net.layer and net.layers:
        raise IntrinsicError("it mixes 'layer' with the old 'layers', which Caffe refuses too")
    if net.layers and not any(v1_layer.HasField("layer") for v1_layer in net.layers):
        for v1_layer in net.layers:
            _upgrade_layer(v1_layer, net.layer.add())
        net.ClearField("layers")


def upgrade_solver(solver: Message) -> None:
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            raise IntrinsicError("it has both 'type' and the old 'solver_type'; keep one")
        solver.type = _get_type_name(solver, "solver_type")
        solver.ClearField("solver_type")
    for net in (solver.net_param, solver.train_net_param, *solver.test_net_param):
        upgrade_net(net)
