"""`slopewise app`."""

from importlib.util import find_spec
from typing import Annotated

import typer
from typer import Option

from slopewise.errors import InputError
from slopewise.table import listed


def serve(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="A table to open at once.")] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="By default 8642, or any free port if that is taken.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open a page for fitting in the browser. It runs on this computer, offline."""
    if missing := [name for name in ("fastapi", "uvicorn", "plotly") if find_spec(name) is None]:
        raise InputError(
            f"The page needs {listed(missing, quote=False)}. Install the app extra: pip install 'slopewise[app]'"
        )
    from slopewise.web.launch import run

    run(file, port, open_browser=not no_browser)
