"""Reject requests that do not come from this user's editing page."""

import secrets

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class AccessMiddleware:
    """Check Host (DNS rebinding), Origin (cross-site requests) and `key` (other local users)."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self.app = app
        self.key = key

    def _find_access_error(self, request: Request) -> str | None:
        host = request.headers.get("host", "")
        # Any port, since a tunnel may forward another to ours.
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            return "This server answers only on the loopback address"
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "This server answers only its own page"
        key = request.query_params.get("key", "").encode()
        if request.scope["path"].startswith("/api") and not secrets.compare_digest(
            key, self.key.encode()
        ):
            return "Open the whole address that caffe-intrinsic edit printed"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_message = self._find_access_error(Request(scope))
        await (PlainTextResponse(error_message, 403) if error_message else self.app)(
            scope, receive, send
        )
