"""Serve the editing page until it is stopped."""

import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import platformdirs
import uvicorn

from ..errors import IntrinsicError
from ..system.files import write_atomic
from .app import create_app
from .editor import Editor
from .preview import load_decomposer


def _create_listener(port: int | None, port_file: Path) -> socket.socket:
    """Listen on `port`, by default the last run's if it is free, so that open pages reconnect."""
    if port is None:
        with suppress(OSError, OverflowError, ValueError):
            return socket.create_server(("127.0.0.1", int(port_file.read_text())))
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise IntrinsicError(f"cannot listen on port {port}: {error.strerror}") from None
    write_atomic(port_file, str(listener.getsockname()[1]))
    return listener


def serve(
    photo: Path | None, model: str, directory: Path | None, port: int | None, open_browser: bool
) -> None:
    if required_inputs := load_decomposer(model).method.needs:
        raise IntrinsicError(
            f"{model} needs {' and '.join(required_inputs)}, which the page cannot give"
        )
    editor = Editor(directory or platformdirs.user_data_path("caffe-intrinsic") / "edits", model)
    fragment = f"#{editor.copy_photo(photo)}" if photo else ""
    with _create_listener(port, editor.store.directory / ".port") as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        key = secrets.token_urlsafe(16)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/?key={key}{fragment}"
        print(url, flush=True)
        print(f"Edits are saved in {editor.store.directory}. Ctrl-C stops.", file=sys.stderr)
        if open_browser:  # on a thread, since a browser in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        config = uvicorn.Config(
            create_app(editor, key),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
