"""The commands and their flags."""

from __future__ import annotations

import io
import os
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import NoReturn, get_args
from urllib.parse import urlsplit

from .._turn.settings import Emulate, GiveUp
from .check import run_check
from .extract import run_extract, run_formats
from .report import run_report
from .serve import run_serve
from .terminal import CommandError, printable


class _ArgumentParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message} (see {self.prog} --help)")


class _Once(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: object, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{flag} is given twice; run one proxy for each server")
        setattr(namespace, self.dest, value)


def build_parser() -> ArgumentParser:
    parser = _ArgumentParser(
        prog="toolcall-parse", description="Find, repair and validate the tool calls that models write."
    )
    parser.add_argument("--version", action="version", version=version("toolcall-parse"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_extract(commands.add_parser("extract", help="print a reply as a normalised assistant message"))
    _add_report(commands.add_parser("report", help="see how often logged replies' calls fail, and why"))
    commands.add_parser("formats", help="list the formats").set_defaults(run=run_formats)
    _add_check(commands.add_parser("check", help="see whether a model's tool calls work"))
    _add_serve(commands.add_parser("serve", help="run a proxy that gives any client working tool calls"))
    return parser


def _add_extract(command: ArgumentParser) -> None:
    command.epilog = "Exits with 1 if a call was rejected, and 2 on a usage error or input that cannot be read."
    command.set_defaults(run=run_extract)
    add = command.add_argument
    add("file", nargs="?", default="-", metavar="FILE", help="the reply (default: standard input)")
    add("--tools", metavar="FILE", help="the offered tools, as JSON; without it nothing is validated")
    add("--json", action="store_true", help="FILE holds saved replies or streams, in any shape that `report` reads")
    add("--explain", action="store_true", help="mark each call in the text, and say what became of it")


def _add_report(command: ArgumentParser) -> None:
    command.epilog = "Exits with 0 whatever the logs hold, and 2 on a usage or file error."
    command.set_defaults(run=run_report)
    add = command.add_argument
    add("files", nargs="+", metavar="FILE", help="a log of replies, in any protocol; - is standard input")
    add("--tools", metavar="FILE", help="the offered tools, as JSON, for the rows that do not have them")
    add("--json", action="store_true", help="print all the counts as JSON")


def _add_check(command: ArgumentParser) -> None:
    command.epilog = "Exits with 0 however weak the model is, 1 on a fault in the parser, and 2 if it cannot run."
    command.set_defaults(run=run_check)
    add = command.add_argument
    add("--model", required=True, metavar="NAME", help="a Hugging Face name or a folder, or the server's name for it")
    add("--base-url", type=_url, metavar="URL", help="ask this server, with any key in OPENAI_API_KEY")
    add("--device", help="cuda, cuda:N, mps or cpu (default: the first that is present)")
    add("--limit", type=_at_least(1), metavar="N", help="only the first N tasks; those after 20 take several steps")
    add("--samples", type=_at_least(1), default=1, metavar="N", help="attempts at each task (default: 1)")
    add("--temperature", type=_at_least(0.0), default=0.0, help="(default: 0, greedy)")
    add("--seed", type=_at_least(0), help="(default: 0 for a local model; a server is sent none)")
    add("--save", metavar="FILE", help="write the replies as JSON Lines, for `extract --json`")


def _add_serve(command: ArgumentParser) -> None:
    command.set_defaults(run=run_serve)
    add = command.add_argument
    add("--upstream", type=_url, action=_Once, required=True, metavar="URL", help="such as http://127.0.0.1:8080/v1")
    add("--host", default="127.0.0.1", help="(default: 127.0.0.1)")
    add("--port", type=_at_least(0), default=8787, help="(default: 8787)")
    add("--workers", type=_at_least(1), default=1, metavar="N", help="processes (default: 1)")
    add("--timeout", type=_at_least(0.001), default=600, metavar="SECONDS", help="of upstream silence (default: 600)")
    add("--cors-origin", type=_origin, action="append", default=[], metavar="ORIGIN", help="let in this web origin")
    add("--retries", type=_at_least(0), metavar="N", help="how often to ask the model again in a turn (default: 2)")
    add("--strict", action=BooleanOptionalAction, default=True, help="with --no-strict, a server's invalid calls pass")
    add("--give-up", type=str.lower, choices=get_args(GiveUp), default="call", help="with `rejected_call`, or a 422")
    add("--emulate", type=str.lower, choices=get_args(Emulate), default="auto", help="describe tools in the prompt")
    add("--in-reasoning", action=BooleanOptionalAction, help="whether the prompt opens the reasoning block")
    add("--formats", metavar="A,B", help="look only for these formats")
    add("--no-repair", dest="repair", action="store_false", help="reject whatever would need a repair")
    add("--stream-arguments", action="store_true", help="send a call's arguments while they arrive")
    add("--log", metavar="FILE", help="append each reply for `report`; it holds what the model wrote")


def _at_least(least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := type(least)(text)) < 2**32:
            raise ArgumentTypeError(f"must be {least} or more" if value < least else "is out of range")
        return value

    return number


def _url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.port == 0:
        raise ArgumentTypeError("must be a base URL such as http://127.0.0.1:8080/v1")
    return parts.geturl().rstrip("/")


def _origin(text: str) -> str:
    return text if text == "*" else _url(text).lower()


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
