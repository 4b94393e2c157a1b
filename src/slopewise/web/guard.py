"""Keep other web sites out, and requests small."""

import re
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slopewise.web import limits

_LOCAL = re.compile(r"(?:127\.0\.0\.1|localhost)(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    # Plotly writes style attributes. Scripts come only from here, and the page can reach nowhere else.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    """A foreign Host is how DNS rebinding shows, and a foreign Origin is another site's script or form."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        upload = scope["path"] == "/api/upload"
        most, received = limits.UPLOAD_BYTES if upload else limits.REQUEST_BYTES, 0
        too_large = limits.too_large() if upload else "The request is too large. Leave out fewer rows."

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, too_large)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        refusal = _refusal(headers, scope["path"])
        length = headers.get("content-length", "")
        if refusal is None and length.isdecimal() and int(length) > most:
            refusal = 413, too_large
        answer = self.app if refusal is None else JSONResponse({"error": refusal[1]}, refusal[0])
        await answer(scope, counted, with_headers)


def _refusal(headers: Mapping[str, str], path: str) -> tuple[int, str] | None:
    host = _LOCAL.fullmatch(headers.get("host", ""))
    if host is None:
        return 400, "This page answers only at 127.0.0.1 or localhost. Use the address that it printed."
    scheme, _, place = headers.get("origin", f"http://{host[0]}").partition("://")
    origin = _LOCAL.fullmatch(place)
    elsewhere = path != "/" and headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if scheme != "http" or origin is None or origin[1] != host[1] or elsewhere:
        return 403, "This page takes no requests from other sites. Use the address that it printed."
    return None
