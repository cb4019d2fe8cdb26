"""The command line."""

from __future__ import annotations

import dataclasses
import io
import json
import logging
import os
import signal
import socket
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NoReturn, get_args
from urllib.parse import urlsplit

from .._agent.plans import Emulate, GiveUp, Settings
from .._api import extract
from .._core.formats.selection import FORMATS, spec_for
from .._core.grammars.builder import IMPROVISED
from .._core.reply import SHAPE_ERRORS, Reply
from .._core.results import RejectedCall, ToolCall
from .._results import Extraction, verdicts_of
from .._wire.chat import REASONING_FIELDS
from . import (
    CommandError,
    missing_extra,
    name_of,
    one_line,
    open_lines,
    printable,
    progress_bar,
    read_text,
    read_tools,
    to_json,
    tools_in,
)
from .check import TASKS, CheckError, Model, Sampling, Task, Trial
from .check.agent import MISSIONS, Mission, Pair, attempt_both
from .check.remote import RemoteModel
from .check.report import report, report_pairs
from .json_values import Unreadable
from .logs import Entry, open_log, read_entries
from .report import run_report

# `toolcall-parse extract` and `toolcall-parse formats`.

_REJECTED = 1
_UNREADABLE = 2


def run_extract(arguments: Namespace) -> int:
    if arguments.file == arguments.tools == "-":
        raise CommandError("the reply and the tools cannot both come from standard input")
    tools = read_tools(arguments.tools) if arguments.tools else None
    status = 0
    for entry in _entries(arguments.file) if arguments.json else [Entry(1, Reply(read_text(arguments.file)))]:
        try:
            if isinstance(entry, Unreadable):
                raise ValueError(entry.problem)
            result = extract(entry.reply, tools or tools_in(entry))
        except SHAPE_ERRORS as error:
            print(one_line(f"toolcall-parse: {name_of(arguments.file)}, line {entry.line}: {error}"), file=sys.stderr)
            status = _UNREADABLE
            continue
        _show(entry, result, arguments)
        status = max(status, _REJECTED if result.rejected else 0)
    return status


def run_formats(arguments: Namespace) -> int:
    width = max(map(len, FORMATS))
    for name, format in FORMATS.items():
        print(f"{name:{width}}  {format.models}")
    print(f"{IMPROVISED:{width}}  any other call to an offered tool")
    return 0


def _entries(path: str) -> Iterator[Entry | Unreadable]:
    is_empty = True
    with open_lines(path) as file:
        for entry in read_entries(file):
            is_empty = False
            if isinstance(entry, Unreadable) or (isinstance(entry, Entry) and entry.is_first_choice):
                yield entry
    if is_empty:
        raise CommandError(f"{name_of(path)} is empty")


def _show(entry: Entry, result: Extraction, arguments: Namespace) -> None:
    where = f" (line {entry.line})" if arguments.json else ""
    if arguments.explain:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(explain(entry.reply.text, result, colour=colour) + where, flush=True)
        return
    print(to_json(_message(result)), flush=True)
    for rejection in result.rejected:
        print(f"rejected ({rejection.reason}): {to_json(rejection.message)[1:-1]}{where}", file=sys.stderr)


def _message(result: Extraction) -> dict[str, Any]:
    message = result.to_message()
    if result.reasoning and not any(field in message for field in REASONING_FIELDS):
        message["reasoning_content"] = result.reasoning
    return message


# `--explain`: the reply's text with each call marked, then what became of each.

_GREEN, _RED, _DIM = "32", "31", "2"


def explain(text: str, result: Extraction, *, colour: bool) -> str:
    def paint(code: str, piece: str) -> str:
        return f"\x1b[{code}m{piece}\x1b[0m" if colour else piece

    verdicts = sorted(verdicts_of(result), key=lambda verdict: verdict.span or (-1, -1))
    marked, notes, position = [], [], 0
    for number, verdict in enumerate(verdicts, 1):
        code = _GREEN if isinstance(verdict, ToolCall) else _RED
        if span := verdict.span:
            marked += [printable(text[position : span[0]]), paint(code, f"⟦{number} {printable(text[slice(*span)])}⟧")]
            position = span[1]
        headline, details = _describe(verdict)
        notes += [paint(code, f"{number} {printable(headline)}"), paint(_DIM, f"  {printable(details)}")]
    marked.append(printable(text[position:]))
    summary = (
        f"{len(result.tool_calls)} accepted, {len(result.rejected)} rejected; finish reason {result.finish_reason}"
    )
    return "\n\n".join(filter(None, ["".join(marked).strip("\n"), "\n".join(notes), printable(summary)]))


def _describe(verdict: ToolCall | RejectedCall) -> tuple[str, str]:
    if isinstance(verdict, RejectedCall):
        return f"rejected: {verdict.reason}", verdict.message
    origin = f"format {verdict.format}" if verdict.format else "parsed by the server"
    repairs = f"repairs: {', '.join(verdict.repairs)}" if verdict.repairs else "no repairs"
    return f"{verdict.function.name} {' '.join(verdict.function.arguments.splitlines())}", f"{origin}; {repairs}"


# `toolcall-parse check`.


def run_check(arguments: Namespace) -> int:
    logging.getLogger("toolcall_parse").addHandler(logging.NullHandler())  # the report tells of rejected calls
    _save(arguments, [], mode="a")  # a path that cannot be written must fail before the long part
    chosen = [*TASKS, *MISSIONS][: arguments.limit]
    try:
        model = _model(arguments)
        if isinstance(model, RemoteModel):
            print(printable("\n  ".join(["How the server takes…", *model.diagnose()])), end="\n\n", flush=True)
        has_fault = _check_replies(model, [each for each in chosen if isinstance(each, Task)], arguments)
        has_fault |= _check_missions(model, [each for each in chosen if isinstance(each, Mission)], arguments.samples)
    except CheckError as error:
        raise CommandError(str(error)) from None
    return int(has_fault)


def _check_replies(model: Model, tasks: list[Task], arguments: Namespace) -> bool:
    def show_progress() -> None:
        _show_progress(sum(trial.is_over for trial in trials), len(trials))

    trials = [Trial(task, sample, show_progress) for task in tasks for sample in range(arguments.samples)]
    try:
        show_progress()
        model.run(trials)
    finally:
        if ended := [trial for trial in trials if trial.is_over]:
            _save(arguments, ended, mode="w")
    print(printable(report(model.description, trials)), flush=True)
    return any(trial.fault for trial in trials)


def _check_missions(model: Model, missions: list[Mission], samples: int) -> bool:
    if not missions:
        return False
    pairs: list[Pair] = []
    for mission, sample in product(missions, range(samples)):
        _show_progress(len(pairs), len(missions) * samples)
        pairs.append(attempt_both(mission, model, sample))
    _show_progress(len(pairs), len(pairs))
    print(printable(f"\n{report_pairs(pairs)}"))
    return any(pair.wrapped.failures["invalid call"] for pair in pairs)


def _model(arguments: Namespace) -> Model:
    sampling = Sampling(arguments.temperature, arguments.seed)
    if arguments.base_url:
        if arguments.device:
            raise CommandError("--device is for a local model, and cannot go with --base-url")
        return RemoteModel(arguments.base_url, arguments.model, sampling)
    with missing_extra("local"):
        from .check.local import LocalModel
    return LocalModel(arguments.model, arguments.device, sampling)


def _show_progress(done: int, total: int) -> None:
    bar = f"{progress_bar(done, total)} {done}/{total}"
    if done == total:
        print(bar, file=sys.stderr)
    elif sys.stderr.isatty():
        print(bar, end="\r", file=sys.stderr, flush=True)


def _save(arguments: Namespace, trials: Iterable[Trial], mode: str) -> None:
    if not arguments.save:
        return
    records = (
        {"task": t.task.name, "model": arguments.model, "tools": t.task.tools, "choices": [t.choice]} for t in trials
    )
    try:
        with Path(arguments.save).open(mode, encoding="utf-8") as file:
            file.writelines(f"{json.dumps(record)}\n" for record in records)
    except OSError as error:
        raise CommandError(f"cannot write {arguments.save}: {error.strerror}") from None


# `toolcall-parse serve`.

_SHUTDOWN_SECONDS = 10
_OPTIONS = ("retries", "strict", "give_up", "emulate", "in_reasoning", "repair", "stream_arguments")


def run_serve(arguments: Namespace) -> int:
    with missing_extra("proxy"):
        import uvicorn

        from .proxy import CONFIG_VARIABLE, Config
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
        "toolcall_parse._apps.proxy:from_environment",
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


# The commands and their flags.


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
