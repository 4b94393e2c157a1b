"""`slopewise app`."""

from importlib.util import find_spec

import click

from slopewise.cli import common as c
from slopewise.columns import listed
from slopewise.errors import InputError


@click.command("app")
@click.argument("file", required=False)
@c.option("--port", "N", "By default 8642, or any free port if that is taken.", type=click.IntRange(0, 65535))
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def serve(file: str | None, port: int | None, no_browser: bool) -> None:
    """Open a page for fitting in the browser.

    It runs on this computer, offline. FILE is a table to open at once.
    """
    if missing := [name for name in ("fastapi", "uvicorn", "plotly") if find_spec(name) is None]:
        raise InputError(
            f'The page needs {listed(missing, quote=False)}. Install Slopewise with its extra: pip install ".[app]".'
        )
    from slopewise.web.launch import run

    run(file, port, open_browser=not no_browser)
