"""Start the server on loopback."""

import contextlib
import os
import socket
import threading
import webbrowser

import uvicorn

from slopewise.errors import InputError
from slopewise.web.server import create_app

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8642


def run(file: str | None, port: int | None, open_browser: bool) -> None:
    app = create_app(file)
    with listener(port) as bound:
        address = f"http://{LOOPBACK}:{bound.getsockname()[1]}/"
        print(f"Slopewise is at {address} (press Ctrl+C to stop)", flush=True)
        if open_browser:  # the socket already listens, so an early request waits
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False, timeout_graceful_shutdown=2)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([bound])


def listener(port: int | None) -> socket.socket:
    # With the protocol named, asyncio turns off Nagle's algorithm, which would hold each answer back by 40 ms.
    bound = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((LOOPBACK, USUAL_PORT if port is None else port))
        bound.listen()
    except OSError as error:
        bound.close()
        if port is None:
            return listener(0)
        raise InputError(f"Cannot use port {port}: {error.strerror or error}. Choose another with --port.") from None
    return bound
