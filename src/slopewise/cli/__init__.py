"""The `slopewise` command. Each verb has its own file, and none holds any mathematics."""

import errno
import io
import sys
import warnings
from collections.abc import Sequence

import click

import slopewise as sw
from slopewise.cli import classify, common, compare, descend, fit, predict, serve
from slopewise.report.text import printable

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@click.group(
    commands=[fit.fit, compare.compare, descend.descend, classify.classify, predict.predict, serve.serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(sw.__version__, message="slopewise %(version)s")
def app() -> None:
    """Fit lines and curves to measurements, with honest uncertainties."""


@app.command
def example() -> None:
    """Print an example table.

    It holds heat against dissolved mass of ammonium chloride.
    """
    print(sw.example().read_text(encoding="utf-8"), end="", flush=True)


def main(args: Sequence[str] | None = None) -> None:
    """Exits with 2 for bad input and 1 when no answer was found."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sw.FitWarning)  # the report leads with them
            app(args, prog_name="slopewise", windows_expand_args=False)
    except (sw.InputError, sw.FitError) as error:
        _fail(str(error), 2 if isinstance(error, sw.InputError) else 1)
    except MemoryError:
        _fail("Out of memory. Use fewer columns or rows.", 1)
    except BrokenPipeError:
        common.discard(sys.stdout)
        sys.exit(1)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        common.discard(sys.stdout)
        _fail(f"Cannot write the output: {error.strerror}. Free some space, or send it elsewhere.", 2)


def _fail(message: str, status: int) -> None:
    print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
