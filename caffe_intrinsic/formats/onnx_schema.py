"""The subset of the ONNX schema that export needs.

Importing the onnx package takes longer than decomposing an image. The tests validate the output
with its checker.
"""

from collections.abc import Sequence

import numpy as np

from .messages import Message, build_message_factory

FLOAT = 1
UINT8 = 2
INT8 = 3
INT32 = 6
INT64 = 7
_DATA_TYPES = {"<f4": FLOAT, "|u1": UINT8, "|i1": INT8, "<i4": INT32, "<i8": INT64}
IR_VERSION = 9
OPSET = 19

new_onnx_message = build_message_factory(
    "onnx",
    {
        "Model": """ir_version 1 int64, producer_name 2 string, graph 7 Graph,
            opset_import 8 Opset[]""",
        "Opset": "domain 1 string, version 2 int64",
        "Graph": """node 1 Node[], name 2 string, initializer 5 Tensor[], input 11 ValueInfo[],
            output 12 ValueInfo[]""",
        "Node": """input 1 string[], output 2 string[], name 3 string, op_type 4 string,
            attribute 5 Attribute[], domain 7 string""",
        "Attribute": """name 1 string, f 2 float, i 3 int64, s 4 string, t 5 Tensor, ints 8 int64[],
            type 20 int32""",
        "Tensor": """dims 1 int64[], data_type 2 int32, name 8 string, raw_data 9 bytes,
            external_data 13 Entry[], data_location 14 int32""",
        "Entry": "key 1 string, value 2 string",
        "ValueInfo": "name 1 string, type 2 Type",
        "Type": "tensor_type 1 TensorType",
        "TensorType": "elem_type 1 int32, shape 2 Shape",
        "Shape": "dim 1 Dimension[]",
        "Dimension": "dim_value 1 int64, dim_param 2 string",
    },
    enums={},
)
_ATTRIBUTE_TYPES = {
    float: ("f", 1),
    int: ("i", 2),
    str: ("s", 3),
    np.ndarray: ("t", 4),
    tuple: ("ints", 7),
}


def make_tensor(array: np.ndarray, name: str = "") -> Message:
    array = np.asarray(array, "<f4" if array.dtype.kind == "f" else array.dtype.newbyteorder("<"))
    data_type = _DATA_TYPES[array.dtype.str]
    return new_onnx_message(
        "Tensor", name=name, dims=array.shape, data_type=data_type, raw_data=array.tobytes()
    )


def make_external_tensor(array: np.ndarray, name: str) -> Message:
    """Describe a tensor whose data is passed to the runtime separately."""
    location = [{"key": "location", "value": "memory"}]
    return new_onnx_message(
        "Tensor",
        name=name,
        dims=array.shape,
        data_type=_DATA_TYPES[array.dtype.str],
        external_data=location,
        data_location=1,
    )


def make_attribute(name: str, value: object) -> Message:
    field, attribute_type = _ATTRIBUTE_TYPES[type(value)]
    return new_onnx_message(
        "Attribute",
        name=name,
        type=attribute_type,
        **{field: make_tensor(value) if isinstance(value, np.ndarray) else value},
    )


def make_value_info(
    name: str, shape: Sequence[int | str | None], data_type: int = FLOAT
) -> Message:
    """Describe a graph input or output. A dynamic axis is a name, or None, in `shape`."""
    dims = [{"dim_param" if isinstance(length, str) else "dim_value": length} for length in shape]
    return new_onnx_message(
        "ValueInfo",
        name=name,
        type={"tensor_type": {"elem_type": data_type, "shape": {"dim": dims}}},
    )
