"""Run a reader in a fresh interpreter, for a forked process in which Polars' parsers would wait for ever."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from slopewise.errors import InputError

T = TypeVar("T")


def in_fresh_process(work: Callable[[], Iterable[T]]) -> Iterator[T]:
    """What `work` yields, one item at a time. Multiprocessing would refuse this inside a pool's worker."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump(work, process.stdin)
            process.stdin.close()
            while (item := pickle.load(process.stdout)) is not None:
                if isinstance(item, InputError):
                    raise item
                yield item
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise OSError("The process that was reading the file ended early.") from None
        finally:
            process.kill()


def serve() -> None:
    out = sys.stdout.buffer
    try:
        for item in pickle.load(sys.stdin.buffer)():
            pickle.dump(item, out)
    except InputError as error:
        pickle.dump(error, out)
    pickle.dump(None, out)
    out.flush()
