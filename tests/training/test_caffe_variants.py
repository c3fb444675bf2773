"""Builds of Caffe other than the one that we install."""

from pathlib import Path

import pytest
from helpers import ROOT, run_cli, run_in_caffe

from caffe_intrinsic.training.caffe_engine import _diagnose_failure


@pytest.mark.parametrize("date", ["0107", "20270107"])
def test_a_failed_check_is_quoted_from_either_glog_format(date):
    log = (
        f"F{date} 12:00:00.000000  4242 blob.cpp:34] Check failed: shape[i] >= 0 (-1 vs. 0)\n"
        "*** Check failure stack trace: ***\n"
    )
    assert (
        _diagnose_failure(log, Path("python"))
        == "Caffe stopped: Check failed: shape[i] >= 0 (-1 vs. 0)"
    )


def test_nvidias_fork_rejects_frozen_statistics_in_training(caffe):
    script = """
        from types import SimpleNamespace
        import caffe_worker
        net = caffe.proto.caffe_pb2.NetParameter()
        net.layer.add(name="bn", type="BatchNorm").batch_norm_param.use_global_stats = True
        caffe_worker.check_batch_norm(net, training=True)
        fork_solver = SimpleNamespace(store_blobs_in_old_format=False)
        caffe_worker.caffe_pb2 = SimpleNamespace(SolverParameter=lambda: fork_solver)
        caffe_worker.check_batch_norm(net, training=False)
        print("accepted")
        try:
            caffe_worker.check_batch_norm(net, training=True)
        except SystemExit as error:
            print(error)
    """
    output = run_in_caffe(caffe, script, ROOT / "caffe_intrinsic/training")
    assert output.startswith("accepted\nlayer 'bn' sets use_global_stats: true, which NVIDIA's")


def test_a_build_that_prints_as_it_is_imported_trains(caffe, shards, tmp_path, monkeypatch):
    (tmp_path / "skimage").mkdir()  # pycaffe imports it, but does not need it to train
    (tmp_path / "skimage/__init__.py").write_text("print('a notice', flush=True)")
    (tmp_path / "skimage/io.py").touch()
    (tmp_path / "skimage/transform.py").write_text("resize = None")
    monkeypatch.setenv("CAFFE_PYTHON", str(caffe))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run_cli("train", "paper-shading", "-o", tmp_path / "run", "--data", shards, "--iterations", 1)
    assert "a notice" in (tmp_path / "run/caffe.log").read_text()
