"""The routes."""

import threading
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from starlette.exceptions import HTTPException

import slopewise as sw
from slopewise.models.catalogue import CATALOGUE
from slopewise.report.document import PALETTE
from slopewise.web import answer, limits
from slopewise.web.choices import Choices
from slopewise.web.guard import Guard
from slopewise.web.uploads import Upload, Uploads
from slopewise.web.views import Page

View = Literal["fit", "compare", "descend"]
_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}  # some systems' own tables are wrong
_LONGEST_WAIT = 60  # seconds


def create_app(file: str | None = None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard)
    app.add_exception_handler(HTTPException, _refused)
    app.add_exception_handler(RequestValidationError, _invalid)
    uploads, turn = Uploads(None if file is None else Upload.named(file)), threading.Lock()
    assets = {path.name: path for path in (*_STATIC.iterdir(), _plotly()) if path.suffix in _TYPES}

    def in_turn(work: Callable[[Page], Response]) -> Response:
        """One piece of work at a time, so that many requests cost no more memory than one."""
        page: Page = {}
        if not turn.acquire(timeout=_LONGEST_WAIT):
            raise HTTPException(503, "The page is busy with another fit. Try again.")
        try:
            with warnings.catch_warnings(action="ignore", category=sw.FitWarning):  # the report leads with them
                return work(page)
        except (sw.InputError, sw.FitError) as error:
            return JSONResponse(page | {"error": str(error)}, 422)
        finally:
            turn.release()

    @app.api_route("/", methods=["GET", "HEAD"])
    def index() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/static/{name}")
    def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return FileResponse(assets[name], media_type=_TYPES[assets[name].suffix])

    @app.get("/api/start")
    def start() -> Response:
        models = [
            {"name": name, "title": row.title, "formula": row.formula, "competes": row.competes}
            for name, row in CATALOGUE.items()
        ]
        caps = {"upload": limits.UPLOAD_BYTES, "too_large": limits.too_large(), "steps": limits.STEPS}
        source = uploads.first and _source(uploads.first)
        return JSONResponse({"models": models, "palette": PALETTE, "limits": caps, "source": source})

    @app.post("/api/upload")
    async def upload(request: Request, name: str = "data") -> Response:
        content = await request.body()
        return await run_in_threadpool(
            in_turn, lambda _: JSONResponse(_source(uploads.add(Upload.of(content, name[: limits.TEXT]))))
        )

    @app.post("/api/example")
    def example() -> Response:
        opened = Upload.of(sw.example().read_bytes(), sw.example().name, is_example=True)
        return in_turn(lambda _: JSONResponse(_source(uploads.add(opened))))

    @app.post("/api/{view}")
    def show(view: View, choices: Choices) -> Response:
        return in_turn(lambda page: JSONResponse(answer.described(view, uploads.use(choices.source), choices, page)))

    @app.post("/api/{view}/{extension}")
    def export(view: View, extension: str, choices: Choices) -> Response:
        def download(page: Page) -> Response:
            content = answer.exported(view, uploads.use(choices.source), choices, f".{extension}")
            disposition = f'attachment; filename="{view}.{extension}"'
            return Response(content, 200, {"Content-Disposition": disposition}, "application/octet-stream")

        return in_turn(download)

    return app


def _source(upload: Upload) -> dict[str, str]:
    return {"key": upload.key, "name": upload.name}


def _plotly() -> Path:
    """Its script, found without importing the package."""
    spec = find_spec("plotly")
    assert spec is not None
    return Path(spec.origin or "").with_name("package_data") / "plotly.min.js"


def _refused(request: Request, error: Any) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code)


def _invalid(request: Request, error: Any) -> Response:
    first = error.errors()[0]
    name = next(iter(first["loc"][1:]), "the request")
    return JSONResponse({"error": ascii(f"The page cannot use {name}: {first['msg']}. Change it.")[1:-1]}, 422)
