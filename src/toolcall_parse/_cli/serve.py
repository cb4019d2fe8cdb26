"""`toolcall-parse serve`."""

from __future__ import annotations

import dataclasses
import json
import os
import signal
import socket
import sys
from argparse import Namespace

from .._formats import spec_for
from .._logs.writer import open_log
from .._turn.settings import Settings
from .terminal import CommandError, missing_extra

_SHUTDOWN_SECONDS = 10
_OPTIONS = ("retries", "strict", "give_up", "emulate", "in_reasoning", "repair", "stream_arguments")


def run_serve(arguments: Namespace) -> int:
    with missing_extra("proxy"):
        import uvicorn

        from .._proxy.app import CONFIG_VARIABLE, Config
    host, port = arguments.host, arguments.port
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    try:
        formats = arguments.formats and sorted({spec_for(name).name for name in arguments.formats.split(",")})
        Settings(**options)  # or each worker would fail on them by itself
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (ValueError, OverflowError) as error:
        raise CommandError(str(error)) from None
    except OSError as error:
        raise CommandError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    options["formats"] = formats
    config = Config(arguments.upstream, host, arguments.cors_origin, arguments.timeout, options, _log(arguments.log))
    os.environ[CONFIG_VARIABLE] = json.dumps(dataclasses.asdict(config))  # each worker builds its own app from it
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has shut down
    uvicorn.run(
        "toolcall_parse._proxy.app:from_environment",
        factory=True,
        host=host,
        port=port,
        workers=arguments.workers,
        access_log=False,  # a query string may hold a key
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return 0


def _log(path: str | None) -> str | None:
    """One that cannot be written must fail now, and not at each request."""
    if path is not None:
        try:
            open_log(path).close()
        except OSError as error:
            raise CommandError(f"cannot write {path}: {error.strerror}") from None
    return path
