"""A web server on loopback that answers only its own page."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable

from flask import Blueprint, Flask, Response, abort, request
from werkzeug.serving import WSGIRequestHandler, make_server

from partwise.errors import PartwiseError, prefix_errors

_LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 1 << 20
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _QuietRequestHandler(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """The terminal is for the address alone."""


def serve(routes: Blueprint, port: int, browse: bool, told: Callable[[str], None]) -> None:
    """Until interrupted. `told` is given the address, whose secret path keeps out this machine's other users too."""
    if not 0 <= port < 1 << 16:
        raise PartwiseError(f"the port must be from 0 to 65535, not {port}")
    secret = secrets.token_urlsafe(16)
    with prefix_errors(f"port {port}"):
        listener = socket.create_server((_LOOPBACK, port))
    with listener:
        server = make_server(
            _LOOPBACK,
            port,
            create_app(routes, secret),
            True,
            request_handler=_QuietRequestHandler,
            fd=listener.fileno(),
        )
    address = f"http://{_LOOPBACK}:{server.port}/{secret}/"
    told(address)
    if browse:  # On a thread, since a browser that runs in the terminal does not return.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()


def create_app(routes: Blueprint, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    # Another site's name can be made to resolve to loopback, but its requests still carry that name.
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=_MAX_REQUEST_BYTES)
    app.register_blueprint(routes, url_prefix=f"/{secret}")

    @app.before_request
    def refuse_other_sites() -> None:
        is_foreign = request.origin not in (None, f"http://{request.host}")
        if is_foreign or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            abort(403, "Other sites' pages may not use this one. To open it, paste its address into the address bar.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(PartwiseError)
    def explain(error: PartwiseError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409

    return app
