"""The commands and their flags."""

from __future__ import annotations

import io
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from .extract import run_extract, run_formats
from .terminal import CommandError, printable


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message} (see {self.prog} --help)")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="toolcall-parse", description="Find, repair and validate the tool calls that models write.")
    parser.add_argument("--version", action="version", version=version("toolcall-parse"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    extract = commands.add_parser(
        "extract",
        help="print a reply as a normalised assistant message",
        epilog="Exits with 1 if a call was rejected, and 2 on a usage or file error.",
    )
    extract.add_argument("file", nargs="?", default="-", metavar="FILE", help="the reply (default: standard input)")
    extract.add_argument("--tools", metavar="FILE", help="the offered tools, as JSON; without it nothing is validated")
    extract.add_argument(
        "--json", action="store_true", help="FILE is a saved message or completion, an SSE capture, or JSON Lines"
    )
    extract.add_argument("--explain", action="store_true", help="mark each call in the text, and say what became of it")
    extract.set_defaults(run=run_extract)

    commands.add_parser("formats", help="list the formats").set_defaults(run=run_formats)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        arguments = build_parser().parse_args(argv)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except CommandError as error:
        print(f"toolcall-parse: {printable(' '.join(str(error).splitlines()))}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
