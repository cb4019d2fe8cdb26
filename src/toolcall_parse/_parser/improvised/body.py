"""The arguments after an offered name, in whichever grammar they are written."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..._formats.catalog import Catalog
from ..._formats.closers import closers_for
from ..._formats.improvised import PLAIN, TAGGED
from ..._formats.record import Record
from ..._grammars.base import NotACall
from ..._grammars.braces import Braces
from ..._grammars.notes import excerpt
from ..._grammars.objects import ARGUMENT_KEYS, Objects
from ..._grammars.sink import Sink
from ..._grammars.strings import DELIMITER
from ..._grammars.tags import Tags
from ..._grammars.tokens import next_token, skip_rest
from ..._grammars.values import read_arguments, read_value
from ..._text.buffer import Buffer, Reader
from ..._text.patterns import GAP, Pattern
from ..._tools.alignment import respellings
from ..._tools.placement import unwrap
from ..._tools.toolset import ToolIndex
from ..frame import Frame
from ..opening import Opening
from .dress import MAX_TOKENS, TOKEN, Dress

_KEY = r"(?u:[\w-]|\\_){1,128}"
_PAIR = Pattern(rf"""(["']?)(?P<key>{_KEY})\1[ \t]{{0,8}}(?P<sign>[:=])(?!=)""")
_SIGNATURE = Pattern(rf"\({GAP}{_KEY}\??: ?(?i:str|int|float|bool|list|dict|number|optional|any)")
_DELIMITED_BRACES = Pattern(rf"""\{{[^"'\n}}]{{0,128}}?{DELIMITER.source}""")
_OPTION = Pattern(rf"--({_KEY})")
_OPTION_PAIR = Pattern(rf"--(?P<key>{_KEY})(?P<sign> )")
_BRACED_OPTIONS = Pattern(rf"\{{{GAP}--")
_SELF_CLOSING = Pattern(r"""["']? ?/>""")
_GEMMA_HEAD = "call:"
_BARE_KEY = Pattern(rf"\{{{_KEY}:")
_BULLET = "-"
_DEFINITION_KEY = "description"
_ESCAPED_UNDERSCORE = "\\_"


class Body:
    """One attempt, from just after its name."""

    def __init__(self, buffer: Buffer, catalog: Catalog, tools: ToolIndex, start: int) -> None:
        self._buffer = buffer
        self._tools = tools
        self._frame = Frame(buffer, catalog, tools, None, Opening(PLAIN), start, is_held=True)
        self._frame.is_announced = self._frame.is_enclosed = True
        self._use(PLAIN)
        self._declared: Collection[str] = ()
        self.names_a_key = False
        """No body could be read, but one of the tool's keys stands where it would begin."""
        self.may_be_data = False

    def read_object(self) -> Reader[Sink]:
        """Read a JSON object that gives its arguments before its name."""
        self._frame.is_announced = False
        yield from Objects().read_call(self._frame)
        if len(self._frame.calls) != 1 or not self._frame.offers(self._frame.calls[0].name or ""):
            raise NotACall
        return self._checked(self._frame.calls[0])

    def read(self, written_name: str, dress: Dress) -> Reader[Sink]:
        """If no body follows, the call has no arguments and no fault. Raises `NotACall` for a definition."""
        buffer = self._buffer
        call = self._frame.begin_call()
        call.name = written_name.replace(_ESCAPED_UNDERSCORE, "_")
        self._declared = self._frame.parameters(call.name) or ()
        is_quoted = buffer.before(buffer.at - len(written_name), 1) in ("'", '"') and buffer.char == "("
        start = buffer.at
        if buffer.char == "(":
            yield from self._read_brackets(call)
        elif dress.is_in_tag and (yield from buffer.match(_SELF_CLOSING)):
            call.arguments = {}
        else:
            is_gemmas = buffer.before(start - len(written_name), len(_GEMMA_HEAD)) == _GEMMA_HEAD
            is_gemmas = is_gemmas and bool((yield from buffer.match(_BARE_KEY)))
            read = self._read_gemma_braces if is_gemmas else (yield from self._reach_body(dress))
            if not read:
                return call
            yield from read(call)
        call.end = buffer.at
        if is_quoted and "\\" in buffer.slice(start, buffer.at).replace('\\"', "").replace("\\'", ""):
            call.fail("it stands in a string, so its backslashes can be read in two ways")
        if _ESCAPED_UNDERSCORE in written_name and "\\" in repr(list((call.arguments or {}).values())):
            call.fail("it is escaped as Markdown, so its backslashes can be read in two ways")
        return self._checked(call)

    def _checked(self, call: Sink) -> Sink:
        """With no format to go by, nothing shows where a missing closer belongs, or that an odd key is meant."""
        if "missing_closer" in call.repairs or (call.is_untyped and call.repairs):
            call.fail("its markup is broken")
        declared = self._frame.parameters(call.name) or ()
        arguments = call.arguments or {}
        if arguments.get("type") == "object" and ("properties" in arguments or "type" not in declared):
            raise NotACall
        tool = self._tools.find(call.name or "")
        if tool and tool.shape.takes_other_keys:  # for any other tool, validation reports such a key
            for key in sorted(arguments.keys() - tool.shape.keys - respellings(arguments, tool.shape).keys()):
                call.fail(f"the tool has no parameter {excerpt(key)}")
        return call

    def _use(self, record: Record) -> None:
        self._frame.record = record
        self._frame.markers = closers_for(record, (), "")

    def _reach_body(self, dress: Dress) -> Reader[Callable[[Sink], Reader[None]] | None]:
        """Pass the dress after the name, and choose how to read what follows it."""
        buffer = self._buffer
        for _ in range(MAX_TOKENS):
            char = yield from buffer.peek()
            if char == "{":
                return self._read_braces
            if char == "<" and (yield from self._finds_tags()):
                return self._read_tags
            pair = yield from buffer.match(_PAIR)
            if pair and pair["key"] == _DEFINITION_KEY and pair["sign"] == ":":
                raise NotACall
            if pair and pair["key"] in self._declared and pair["key"] not in ARGUMENT_KEYS:
                return self._read_loose_pairs if dress.has_call_word or pair["sign"] == "=" else self._read_data
            option = yield from buffer.match(_OPTION)
            if option and option[1] in self._declared:
                self.names_a_key = True
                break
            token = yield from buffer.take(TOKEN)
            if not token or not (token[0] == _BULLET or dress.add(token[0])) or dress.brackets < 0:
                self.names_a_key = bool(token and token[0] in self._declared and buffer.char in tuple(">=\"'"))
                break
        self.names_a_key |= not dress.odd_words.isdisjoint(self._declared)
        return None

    def _finds_tags(self) -> Reader[bool]:
        for record in TAGGED:
            assert isinstance(record.body, Tags)
            opening = yield from self._buffer.match(record.body.openers[0])
            key = opening and record.body.key_of(opening)
            is_parameter = key and (not record.body.key_is_tag or (key in self._declared and key not in ARGUMENT_KEYS))
            if is_parameter and (yield from self._buffer.match(record.body_start)):
                self._use(record)
                return True
        return False

    def _read_tags(self, call: Sink) -> Reader[None]:
        yield from self._frame.record.body.read(self._frame)
        if not (yield from self._buffer.match(self._frame.markers.call_end)) and not call.fault:
            call.cut()

    def _read_braces(self, call: Sink) -> Reader[None]:
        if (yield from self._buffer.match(_DELIMITED_BRACES)):
            yield from self._read_gemma_braces(call)
            return
        if (yield from self._buffer.match(_BRACED_OPTIONS)):
            yield from self._read_options(call)
            return
        yield from read_arguments(self._frame, call)
        self._unwrap(call)

    def _read_gemma_braces(self, call: Sink) -> Reader[None]:
        """In `call:f{town:null}`, only the schema says whether a bare word is a string."""
        yield from Braces("<escape>").read(self._frame)

    def _read_options(self, call: Sink) -> Reader[None]:
        """Read `{--key "value" --other 2}`."""
        self._buffer.skip(1)
        yield from self._read_pairs(call, _OPTION_PAIR)
        yield from self._take_closer(call, "}", "--name literal")

    def _unwrap(self, call: Sink) -> None:
        """The judge would do this too, but only after the keys have been checked."""
        tool = self._tools.find(call.name or "")
        if not (tool and call.arguments):
            return
        arguments = unwrap(call.arguments, call.name or "", tool.shape, call, is_closed=True)
        if arguments is not call.arguments:
            call.arguments = arguments
            call.source = None

    def _read_brackets(self, call: Sink) -> Reader[None]:
        buffer = self._buffer
        if (yield from buffer.match(_SIGNATURE)):
            raise NotACall
        buffer.skip(1)
        if (yield from buffer.peek()) == "{":
            yield from self._read_braces(call)
        else:
            yield from self._read_pairs(call)
        yield from self._take_closer(call, ")", "name=literal")

    def _take_closer(self, call: Sink, closer: str, form: str) -> Reader[None]:
        if call.fault == "truncated":
            return
        if (yield from next_token(self._buffer, call)) == closer:
            self._buffer.skip(1)
        else:
            call.fail(f"its arguments are not all of the form {form}")
            yield from skip_rest(self._frame, call)

    def _read_data(self, call: Sink) -> Reader[None]:
        yield from self._read_pairs(call)
        self.may_be_data = True  # as in {"type": "search", "name": "maps"}

    def _read_loose_pairs(self, call: Sink) -> Reader[None]:
        """With no bracket of their own, only what follows them shows that they are all there."""
        yield from self._read_pairs(call)
        end = self._buffer.at
        if not (yield from self._buffer.peek()):
            call.fail("nothing shows where its arguments end")
        self._buffer.seek(end)

    def _read_pairs(self, call: Sink, key: Pattern = _PAIR) -> Reader[None]:
        """Read `key=value` or `key: value`, any number of times. The position ends after the last and its comma."""
        buffer, frame = self._buffer, self._frame
        frame.begin_arguments(call)
        call.begin_members(is_untyped=False)
        end = buffer.at
        while not call.fault:
            yield from next_token(buffer, call)
            pair = yield from buffer.take(key)
            if not pair:
                break
            call.key(pair["key"].replace(_ESCAPED_UNDERSCORE, "_"))
            value = yield from read_value(frame, call, python=pair["sign"] == "=")
            call.value(value)
            end = buffer.at
            if (yield from buffer.peek()) == ",":
                buffer.skip(1)
                end = buffer.at
        buffer.seek(end)
        frame.end_arguments(call)
