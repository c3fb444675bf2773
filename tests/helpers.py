import contextlib
import io
import subprocess
import sys
import textwrap
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest

from caffe_intrinsic.cli.main import main
from caffe_intrinsic.training.caffe_install import build_caffe_environment

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "caffe_intrinsic"]


def _call_main(arguments):
    stdout_text, stderr_text = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(stdout_text),
        contextlib.redirect_stderr(stderr_text),
        pytest.raises(SystemExit) as exit,
    ):
        main([str(argument) for argument in arguments])
    return exit.value.code or 0, stdout_text.getvalue(), stderr_text.getvalue()


def run_cli(*arguments):
    status, stdout_text, stderr_text = _call_main(arguments)
    assert status == 0, stderr_text
    return stdout_text


def run_cli_expecting_error(*arguments):
    """The one error line of a command that must fail."""
    status, _, stderr_text = _call_main(arguments)
    lines = [line for line in stderr_text.splitlines() if line.strip() and "%|" not in line]
    assert status != 0 and len(lines) == 1 and lines[0].startswith("error: "), stderr_text
    return lines[0]


def run_in_caffe(python, code, cwd):
    """Run `code` in real Caffe's Python."""
    script = "import caffe, numpy as np\n" + textwrap.dedent(code)
    process = subprocess.run(
        [python, "-c", script],
        cwd=cwd,
        env=build_caffe_environment(),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


def compute_relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def read_npz(path):
    with np.load(path) as archive:
        return dict(archive)


def write_shards(directory, rows, **shapes):
    """Random rows in two shards, listed as both train.txt and val.txt."""
    rng, paths = np.random.default_rng(0), [directory / "a.h5", directory / "b.h5"]
    for path in paths:
        with h5py.File(path, "w") as file:
            for name, shape in shapes.items():
                file[name] = rng.random((rows // 2, *shape), np.float32)
    for name in ("train.txt", "val.txt"):
        (directory / name).write_text("".join(f"{path}\n" for path in paths))


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
        elif self.path.startswith("/cut/"):
            self.send_response(200)
            self.send_header("Content-Length", "100000")
            self.end_headers()
            self.wfile.write(b"x" * 100)
        else:
            super().do_GET()

    def log_message(self, *arguments):
        pass


class Server:
    """Serves a directory on loopback. /moved/X redirects to /X, and /cut/X breaks off."""

    def __init__(self, directory):
        directory.mkdir()
        self.directory = directory
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=directory))
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.http.shutdown()
        self.http.server_close()
