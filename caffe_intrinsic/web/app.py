"""The HTTP routes of the editing page."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from ..editing.segmentation import DOWNLOAD_MEGABYTES, download_model, get_model_status
from ..errors import IntrinsicError, describe_error
from ..system.files import create_temporary_path
from .access_middleware import AccessMiddleware
from .edit_state import EditState, Record, RegionState
from .editor import Editor, RenderRequest
from .photo_store import Document, PhotoNotFoundError, get_safe_suffix
from .preview import PIXEL_COUNTS

MAX_UPLOAD_BYTES = 1000 * 10**6
MAX_REQUEST_BYTES = 16 * 10**6
PAGE_DIRECTORY = Path(__file__).parent / "page"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class ChangeRequest(Record, frozen=True):
    base: EditState
    edits: EditState
    gesture: str | None = None


def _create_json_response(content: Any) -> Response:
    return Response(msgspec.json.encode(content), headers=HEADERS, media_type="application/json")


def _create_document_response(document: Document) -> Response:
    return _create_json_response(
        {
            "name": document.name,
            "size": document.size,
            "edits": document.edits,
            "revision": document.revision,
            "canUndo": bool(document.undo_revisions),
            "canRedo": bool(document.redo_revisions),
        }
    )


def _create_error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, PhotoNotFoundError):
        return PlainTextResponse(str(error), 404)
    if isinstance(error, ModuleNotFoundError):
        return PlainTextResponse(f"This file needs {error.name} installed", 422)
    return PlainTextResponse(describe_error(error), 422)


async def _receive_body(request: Request, write: Callable[[bytes], object], limit: int) -> None:
    too_large = HTTPException(413, f"That is over the limit of {limit // 10**6} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    try:
        async for chunk in request.stream():
            if (limit := limit - len(chunk)) < 0:
                raise too_large
            write(chunk)
    except ClientDisconnect:
        raise HTTPException(400, "The upload was interrupted") from None


async def _parse_body[Body](request: Request, body_type: type[Body]) -> Body:
    body = bytearray()
    await _receive_body(request, body.extend, MAX_REQUEST_BYTES)
    try:
        return msgspec.json.decode(body, type=body_type)
    except msgspec.DecodeError as error:
        raise HTTPException(400, str(error)) from None


class EditorRoutes:
    """The endpoints. Starlette runs those that are not coroutines on its thread pool."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._store = editor.store

    def get_settings(self, request: Request) -> Response:
        return _create_json_response(
            {
                "models": self._editor.models,
                "directory": str(self._store.directory),
                "emptyRegion": RegionState(""),
                "pixelCounts": PIXEL_COUNTS,
                "segmentation": get_model_status(),
                "downloadMegabytes": DOWNLOAD_MEGABYTES,
            }
        )

    def download_segmentation_model(self, request: Request) -> Response:
        download_model()
        return self.get_settings(request)

    async def _receive_upload(
        self, request: Request, import_file: Callable[[Path, str], str]
    ) -> Response:
        name = Path(request.query_params.get("name", "")).name or "image"
        target = self._store.directory / f"upload{get_safe_suffix(name)}"
        with create_temporary_path(target) as path:
            with path.open("wb") as file:
                await _receive_body(request, file.write, MAX_UPLOAD_BYTES)
            try:
                return _create_json_response(await run_in_threadpool(import_file, path, name))
            except IntrinsicError as error:
                raise IntrinsicError(str(error).replace(str(path), name)) from None

    async def add_photo(self, request: Request) -> Response:
        return await self._receive_upload(request, self._editor.import_photo)

    async def add_texture(self, request: Request) -> Response:
        import_file = partial(self._editor.import_texture, request.path_params["id"])
        return await self._receive_upload(request, import_file)

    async def add_mask(self, request: Request) -> Response:
        import_file = partial(self._editor.import_mask, request.path_params["id"])
        return await self._receive_upload(request, import_file)

    def list_photos(self, request: Request) -> Response:
        return _create_json_response(self._store.list_photos())

    def delete_photo(self, request: Request) -> Response:
        self._store.delete_photo(request.path_params["id"])
        return self.list_photos(request)

    def get_thumbnail(self, request: Request) -> Response:
        jpeg = self._store.get_thumbnail_path(request.path_params["id"]).read_bytes()
        return Response(jpeg, 200, HEADERS, "image/jpeg")

    def get_document(self, request: Request) -> Response:
        return _create_document_response(self._store.read_document(request.path_params["id"]))

    async def record_change(self, request: Request) -> Response:
        change = await _parse_body(request, ChangeRequest)
        arguments = request.path_params["id"], change.base, change.edits, change.gesture
        document = await run_in_threadpool(self._store.record_change, *arguments)
        return _create_document_response(document)

    def restore_snapshot(self, request: Request) -> Response:
        is_redo = request.url.path.endswith("/redo")
        document = self._store.restore_snapshot(request.path_params["id"], is_redo)
        return _create_document_response(document)

    def encode_objects(self, request: Request) -> Response:
        self._editor.encode_objects(request.path_params["id"])
        return _create_json_response(None)

    def render_original(self, request: Request) -> Response:
        resolution = request.query_params.get("resolution", "working")
        if resolution not in PIXEL_COUNTS:
            raise HTTPException(400, f"Unknown resolution: {resolution}")
        photo = self._store.get_photo_path(request.path_params["id"])
        jpeg = self._editor.renderer.render_original(photo, resolution)
        return Response(jpeg, 200, HEADERS, "image/jpeg")

    async def render_preview(self, request: Request) -> Response:
        arguments = request.path_params["id"], await _parse_body(request, RenderRequest)
        content, metadata = await run_in_threadpool(self._editor.render_preview, *arguments)
        return Response(content, 200, {**HEADERS, "Metadata": json.dumps(metadata)})

    async def _send_file(
        self, write_file: Callable[[str, RenderRequest, Path], str], request: Request
    ) -> Response:
        render_request = await _parse_body(request, RenderRequest)
        target = self._store.directory / f"export.{render_request.format}"
        with ExitStack() as stack:
            path = stack.enter_context(create_temporary_path(target))
            name = await run_in_threadpool(
                write_file, request.path_params["id"], render_request, path
            )
            cleanup = stack.pop_all()

        async def remove_file() -> None:  # on this thread, which holds the file's lock
            cleanup.close()

        headers = {**HEADERS, "Metadata": json.dumps({"name": name})}
        return FileResponse(path, 200, headers, background=BackgroundTask(remove_file))

    async def export(self, request: Request) -> Response:
        return await self._send_file(self._editor.export, request)

    async def export_marks(self, request: Request) -> Response:
        return await self._send_file(self._editor.export_marks, request)


def create_app(editor: Editor, key: str) -> Starlette:
    endpoints = EditorRoutes(editor)
    table: list[tuple[str, str, Callable[..., Any]]] = [
        ("GET", "settings", endpoints.get_settings),
        ("POST", "segmentation-model", endpoints.download_segmentation_model),
        ("GET", "photos", endpoints.list_photos),
        ("POST", "photos", endpoints.add_photo),
        ("GET", "photos/{id}", endpoints.get_document),
        ("DELETE", "photos/{id}", endpoints.delete_photo),
        ("GET", "photos/{id}/thumbnail", endpoints.get_thumbnail),
        ("GET", "photos/{id}/original", endpoints.render_original),
        ("POST", "photos/{id}/textures", endpoints.add_texture),
        ("POST", "photos/{id}/masks", endpoints.add_mask),
        ("POST", "photos/{id}/change", endpoints.record_change),
        ("POST", "photos/{id}/undo", endpoints.restore_snapshot),
        ("POST", "photos/{id}/redo", endpoints.restore_snapshot),
        ("POST", "photos/{id}/embedding", endpoints.encode_objects),
        ("POST", "photos/{id}/preview", endpoints.render_preview),
        ("POST", "photos/{id}/export", endpoints.export),
        ("POST", "photos/{id}/marks", endpoints.export_marks),
    ]
    routes = [Route(f"/api/{path}", endpoint, methods=[method]) for method, path, endpoint in table]
    for file in PAGE_DIRECTORY.iterdir():
        content = Response(file.read_bytes(), 200, HEADERS, MEDIA_TYPES.get(file.suffix))
        routes.append(Route("/" + file.name.removesuffix("index.html"), content, methods=["GET"]))
    expected_errors = IntrinsicError, OSError, MemoryError, ModuleNotFoundError
    return Starlette(
        routes=routes,
        middleware=[Middleware(AccessMiddleware, key)],
        exception_handlers=dict.fromkeys(expected_errors, _create_error_response),
    )
