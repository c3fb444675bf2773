import subprocess

import click

from ..errors import IntrinsicError


@click.command("setup-caffe")
def setup_caffe() -> None:
    """Install BVLC Caffe 1.0 once, and print the path of its Python."""
    from ..training.caffe_install import build_caffe_environment, find_caffe_python

    python = find_caffe_python()
    probe = [str(python), "-c", "from caffe import get_solver"]
    check = subprocess.run(
        probe, env=build_caffe_environment(), capture_output=True, text=True, check=False
    )
    if check.returncode:
        reason = check.stderr.strip().rpartition("\n")[2]
        raise IntrinsicError(f"{python} cannot import pycaffe: {reason}")
    click.echo(python)
