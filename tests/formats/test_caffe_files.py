"""Caffe's text and binary formats, compared with Caffe's own schema and upgrade tools."""

import subprocess

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from helpers import ROOT, run_in_caffe
from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic import IntrinsicError
from caffe_intrinsic.formats import caffemodel, prototxt, schema

NET = (ROOT / "prototxt/paper-shading/deploy.prototxt").read_text()


def describe_fields(descriptor):
    return {
        field.name: (
            *(
                getattr(field, attribute)
                for attribute in ("number", "type", "is_repeated", "is_packed")
            ),
            field.default_value,
            field.message_type and field.message_type.name,
            field.enum_type and {value.name: value.number for value in field.enum_type.values},
        )
        for field in descriptor.fields
    }


def test_schema_matches_caffe(caffe, tmp_path):
    script = "open('pb', 'wb').write(caffe.proto.caffe_pb2.DESCRIPTOR.serialized_pb)"
    run_in_caffe(caffe, script, tmp_path)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto.FromString((tmp_path / "pb").read_bytes()))
    caffe_messages = pool.FindMessageTypeByName("caffe.NetParameter").file.message_types_by_name
    actual = {
        name: describe_fields(schema.new_message(name).DESCRIPTOR) for name in schema.MESSAGES
    }
    del actual["BlobProto"]["raw_data"], actual["BlobProto"]["raw_data_type"]
    assert actual == {name: describe_fields(message) for name, message in caffe_messages.items()}


def upgrade_with_caffe(caffe, tool, text, type_name, directory):
    (directory / "old").write_text(text)
    command = [caffe.with_name(f"upgrade_{tool}_proto_text"), "old", "new"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return text_format.Parse((directory / "new").read_text(), schema.new_message(type_name))


def test_v1_nets_are_upgraded_as_caffe_does(caffe, tmp_path):
    text = "".join(
        f"layers {{ type: {type_name} }}" for type_name in schema.ENUMS["LayerType"].split()
    )
    for field in schema.new_message("V1LayerParameter").DESCRIPTOR.fields:
        text += f"layers {{ {field.name} {{}} }}" if field.name.endswith("_param") else ""
    text += """
    layers { name: "a" type: CONVOLUTION bottom: "x" top: "y" top: "z" loss_weight: 2 loss_weight: 0
      param: "w" blobs_lr: 1 blobs_lr: 2 weight_decay: 0 blob_share_mode: PERMISSIVE
      include { phase: TRAIN } exclude { stage: "s" } blobs { data: 1 } convolution_param { pad: 2 } }
    layers { type: DATA data_param { source: "db" scale: 0.5 mirror: true } }
    layers { type: IMAGE_DATA image_data_param { crop_size: 9 } transform_param { mean_value: 3 } }
    layers { type: WINDOW_DATA window_data_param { mean_file: "m" batch_size: 2 } }"""
    actual = prototxt.parse_message(text, "NetParameter", "")
    expected = upgrade_with_caffe(caffe, "net", text, "NetParameter", tmp_path)
    for actual_layer, expected_layer in zip(actual.layer, expected.layer, strict=True):
        if actual_layer.type.endswith("Data") and not actual_layer.transform_param.ByteSize():
            assert actual_layer.type == expected_layer.type  # Caffe adds empty settings to these
        else:
            assert actual_layer == expected_layer


@pytest.mark.parametrize("type_name", schema.ENUMS["SolverType"].split())
def test_old_solvers_are_upgraded_as_caffe_does(caffe, type_name, tmp_path):
    text = f"solver_type: {type_name} base_lr: 1"
    expected = upgrade_with_caffe(caffe, "solver", text, "SolverParameter", tmp_path)
    assert prototxt.parse_message(text, "SolverParameter", "") == expected
    with pytest.raises(IntrinsicError, match="both 'type' and the old 'solver_type'"):
        prototxt.parse_message(text + ' type: "SGD"', "SolverParameter", "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "shift-jis"])
def test_comments_may_be_in_any_encoding(encoding, tmp_path):
    (tmp_path / "net").write_text(f"# ÷ °\n{NET} # ×", encoding, "replace", newline="\r\n")
    assert prototxt.read_net(tmp_path / "net") == prototxt.parse_message(NET, "NetParameter", "")


def test_utf_16_error_names_the_encoding(tmp_path):
    (tmp_path / "net").write_text(NET, "utf-16")
    with pytest.raises(IntrinsicError, match="UTF-16"):
        prototxt.read_net(tmp_path / "net")


def test_a_name_in_latin_1_is_the_same_in_both_files(tmp_path):
    (tmp_path / "net").write_text('layer { name: "ré" }', "latin-1")
    caffemodel.write_weights(tmp_path / "w", {"r?": [np.ones(1)]})
    (tmp_path / "w").write_bytes((tmp_path / "w").read_bytes().replace(b"r?", b"r\xe9"))
    name = prototxt.read_net(tmp_path / "net").layer[0].name
    assert list(caffemodel.read_weights(tmp_path / "w")) == [name]


def round_trip_weights(path, **net):
    path.write_bytes(schema.new_message("NetParameter", **net).SerializeToString())
    return caffemodel.read_weights(path)["a"][0]


@pytest.mark.parametrize(("type_name", "layout"), [(0, "<f8"), (1, "<f4"), (2, "<f2")])
def test_raw_blobs_of_nvidias_fork(type_name, layout, tmp_path):
    values = np.float32([[1, -2.5, 0.125]])
    blob = {"shape": {"dim": [1, 3]}, "raw_data_type": type_name}
    blob["raw_data"] = values.astype(layout).tobytes()
    actual_values = round_trip_weights(tmp_path / "w", layer=[{"name": "a", "blobs": [blob]}])
    np.testing.assert_array_equal(actual_values, values, strict=True)
    for invalid_fields, named in (
        ({"raw_data_type": 3}, "float or half"),
        ({"raw_data": b"x"}, "disagree"),
    ):
        with pytest.raises(IntrinsicError, match=named):
            round_trip_weights(
                tmp_path / "w", layer=[{"name": "a", "blobs": [blob | invalid_fields]}]
            )


def test_v1_and_v0_weights(tmp_path):
    blob = {"num": 1, "channels": 1, "height": 1, "width": 2, "data": [3, 4]}
    layer = {"name": "a", "blobs": [blob]}
    for layers in ([layer], [{"layer": layer}]):
        assert round_trip_weights(tmp_path / "w", layers=layers).tolist() == [[[[3, 4]]]]


def test_a_truncated_caffemodel_is_rejected(tmp_path):
    caffemodel.write_weights(tmp_path / "w", {"a": [np.ones(99)]})
    (tmp_path / "cut").write_bytes((tmp_path / "w").read_bytes()[:200])
    with pytest.raises(IntrinsicError, match="cut short"):
        caffemodel.read_weights(tmp_path / "cut")


@given(name=st.text(min_size=1), shape=st.lists(st.integers(1, 4), max_size=4))
def test_weights_and_names_round_trip_in_both_formats(name, shape, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "w"
    blob = np.random.default_rng(0).random(shape, np.float32)
    caffemodel.write_weights(path, {name: [blob]})
    np.testing.assert_array_equal(caffemodel.read_weights(path)[name][0], blob, strict=True)
    text = prototxt.format_message(schema.new_message("NetParameter", name=name))
    assert prototxt.parse_message(text, "NetParameter", "").name == name
