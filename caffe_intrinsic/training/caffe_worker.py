"""Drives pycaffe for `caffe_engine`, in any Python that has it (3.6 or newer).

Imports nothing from this package. Reads a job and then commands as JSON lines, and writes one
line in response to each.
"""

import copy
import json
import os
import shutil
import sys
from typing import Any, Dict

if __name__ == "__main__":
    # Caffe may print, even as it is imported, so responses get a descriptor of their own.
    responses = os.fdopen(os.dup(1), "w", 1)
    os.dup2(2, 1)

import caffe
from caffe.proto import caffe_pb2
from google.protobuf import text_format


def read_prototxt(path: str, message: Any) -> Any:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return text_format.Merge(file.read(), message)


def write_prototxt(path: str, message: Any) -> str:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text_format.MessageToString(message))
    return path


def build_phase_net(phase: Dict[str, Any], inline_net: Any) -> Any:
    """Return the phase's active layers without rules, so that `Net` needs no level or stages."""
    net = (
        read_prototxt(phase["net"], caffe_pb2.NetParameter())
        if phase["net"]
        else copy.deepcopy(inline_net)
    )
    layers = net.layer or net.layers
    for index in reversed(phase["inactive_layers"]):
        del layers[index]
    for layer in layers:
        layer.ClearField("include")
        layer.ClearField("exclude")
        if layer.hdf5_data_param.source in phase["lists"]:
            layer.hdf5_data_param.source = phase["lists"][layer.hdf5_data_param.source]
    return net


def check_batch_norm(net: Any, training: bool) -> None:
    """NVIDIA's fork picks BatchNorm's statistics by the phase, whatever use_global_stats says."""
    if not hasattr(caffe_pb2.SolverParameter(), "store_blobs_in_old_format"):
        return
    for layer in net.layer:
        options = layer.batch_norm_param
        if options.HasField("use_global_stats") and options.use_global_stats == training:
            sys.exit(
                "layer '{}' sets use_global_stats: {}, which NVIDIA's Caffe ignores; "
                "use BVLC Caffe or --engine torch".format(layer.name, str(training).lower())
            )


def compute_loss(net: Any) -> float:
    weights = net.blob_loss_weights.items()
    return float(sum(weight * net.blobs[name].data.sum() for name, weight in weights if weight))


class Worker:
    def __init__(self, job: Dict[str, Any]) -> None:
        self.job = job
        directory = job["directory"]
        original = read_prototxt(job["solver"], caffe_pb2.SolverParameter())
        if job["gpu"] is not None:
            caffe.set_device(job["gpu"])
            caffe.set_mode_gpu()
        settings = caffe_pb2.SolverParameter()
        settings.CopyFrom(original)
        # The caller validates, reports and snapshots, in one way for every engine.
        cleared_fields = (
            "net net_param train_net train_net_param test_net test_net_param test_state "
            "test_iter test_interval snapshot display snapshot_format"
        )
        for field in cleared_fields.split():
            settings.ClearField(field)
        inline_net = (
            original.train_net_param if original.HasField("train_net_param") else original.net_param
        )
        train_net = build_phase_net(job["train"], inline_net)
        check_batch_norm(train_net, training=True)
        settings.train_net = write_prototxt(directory + "/train.prototxt", train_net)
        settings.max_iter = job["max_iter"]
        settings.snapshot_prefix = directory + "/snapshot"
        settings.solver_mode = int(job["gpu"] is not None)
        if hasattr(settings, "store_blobs_in_old_format"):  # NVIDIA's; stock Caffe reads no other
            settings.store_blobs_in_old_format = True
        self.solver = caffe.get_solver(write_prototxt(directory + "/solver.prototxt", settings))
        if job["test"]:
            net = build_phase_net(job["test"], [*original.test_net_param, original.net_param][0])
            check_batch_norm(net, training=False)
            self.test_net = write_prototxt(directory + "/test.prototxt", net)
            self.test_iter = original.test_iter[0]
        if job["weights"]:
            self.solver.net.copy_from(job["weights"])
        if job["state"]:
            self.solver.restore(job["state"])

    def step(self) -> float:
        self.solver.step(1)
        return compute_loss(self.solver.net)

    def validate(self) -> float:
        # A new net starts at the first batch, so every validation sees the same data.
        net = caffe.Net(self.test_net, caffe.TEST)
        net.share_with(self.solver.net)
        total = 0.0
        for _ in range(self.test_iter):
            net.forward()
            total += compute_loss(net)
        return total / int(self.test_iter)

    def save(self, weights: str, state: str) -> None:
        self.solver.snapshot()
        stem = "{}/snapshot_iter_{}".format(self.job["directory"], self.solver.iter)
        shutil.move(stem + ".caffemodel", weights)
        shutil.move(stem + ".solverstate", state)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    try:
        worker = Worker(job)
        responses.write("null\n")
        for line in sys.stdin:
            command, *arguments = json.loads(line)
            responses.write(json.dumps(getattr(worker, command)(*arguments)) + "\n")
    finally:
        shutil.rmtree(job["directory"], ignore_errors=True)  # also when the caller was killed


if __name__ == "__main__":
    main()
