"""A web server on loopback that answers only the page that it serves."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

from flask import Blueprint, Flask, Response, abort, request
from werkzeug.serving import WSGIRequestHandler, make_server

from partwise.errors import PartwiseError, prefix_errors

WEB_FOLDER = Path(__file__).with_name("web")
_LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 1 << 20
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """Log no requests, so that the terminal shows only the address."""


def serve(routes: Blueprint, port: int, browse: bool, on_address: Callable[[str], None]) -> None:
    """Serve until interrupted. The address has a secret path, which keeps out this machine's other users."""
    if not 0 <= port < 1 << 16:
        raise PartwiseError(f"the port must be from 0 to 65535, not {port}")
    app = create_app(routes, secret := secrets.token_urlsafe(16))
    with prefix_errors(f"port {port}"):
        listener = socket.create_server((_LOOPBACK, port))
    with listener:
        server = make_server(_LOOPBACK, port, app, threaded=True, request_handler=_QuietHandler, fd=listener.fileno())
    on_address(address := f"http://{_LOOPBACK}:{server.port}/{secret}/")
    if browse:  # On a thread, since a browser that runs in the terminal does not return.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()


def create_app(routes: Blueprint, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    # Against DNS rebinding: another site's name may resolve to loopback, but its requests still have that name.
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.register_blueprint(routes, url_prefix=f"/{secret}")
    app.register_error_handler(PartwiseError, lambda error: ({"error": str(error)}, 409))

    @app.before_request
    def refuse_other_sites() -> None:
        is_foreign = request.origin not in (None, f"http://{request.host}")
        if is_foreign or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            abort(403, "Other sites' pages may not use this one. To open it, paste its address into the address bar.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    return app
