"""Calls that no format lists, such as `Tool Use: run(cmd="ls")`. docs/reference/parsing.md has the rules.

The reader starts from an offered name, tries each grammar on what follows it, and then checks that nothing but
decoration stands around the two. Whatever could as well be a sentence or a program is text, or at most unconfirmed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from ..buffer import Buffer, Reader
from ..formats import Form, FormatSpec
from ..formats.builtin import PLAIN, TAGGED
from ..formats.catalog import Catalog, closers_for
from ..formats.markers import REASONING_CLOSERS
from ..grammars import NotACall
from ..grammars.braces import Braces
from ..grammars.builder import IMPROVISED, CallBuilder, excerpt
from ..grammars.objects import ARGUMENT_KEYS, Objects
from ..grammars.python import read_brackets, unescaped
from ..grammars.sequence import OUTSIDE
from ..grammars.strings import DELIMITER
from ..grammars.tags import Tags
from ..grammars.values import next_token, read_arguments, read_value, skip_rest
from ..patterns import GAP, Pattern
from ..schemas import ToolIndex
from ..schemas.alignment import respellings, unwrap
from ..templates import any_of
from .call_block import CallBlock, Opening
from .words import ARGUMENTS_FIRST, MAX_TOKENS, TOKEN, Decoration, split_off

# The arguments after an offered name, in whichever grammar they are written.

_KEY = r"(?u:[\w-]){1,128}"
_PAIR = Pattern(rf"""(["']?)(?P<key>{_KEY})\1[ \t]{{0,8}}(?P<sign>[:=])(?!=)""")
_SIGNATURE = Pattern(rf"\({GAP}{_KEY}\??: ?(?i:str|int|float|bool|list|dict|number|optional|any)")
_DELIMITED_BRACES = Pattern(rf"""\{{[^"'\n}}]{{0,128}}?{DELIMITER.source}""")
_OPTION = Pattern(rf"--({_KEY})")
_OPTION_PAIR = Pattern(rf"--(?P<key>{_KEY})(?P<sign> )")
_BRACED_OPTIONS = Pattern(rf"\{{{GAP}--")
_SELF_CLOSING = Pattern(r"""["']? ?/>""")
_END_OF_REASONING = any_of(REASONING_CLOSERS)
_GEMMA_HEAD = "call:"
_BARE_KEY = Pattern(rf"\{{{_KEY}:")
_DASH = "-"
_DEFINITION_KEY = "description"

_BodyReader = Callable[[CallBuilder], Reader[None]]


class Found(Enum):
    """What follows an offered name."""

    NOTHING = auto()
    KEY = auto()
    """One of the tool's keys, in no form that can be read: `run --cmd ls`."""
    DATA = auto()
    """Its keys as members of an object that says nothing of calls: `{"type": "search", "name": "maps"}`."""
    ARGUMENTS = auto()


class Body:
    """One attempt, from just after its name."""

    found = Found.NOTHING

    def __init__(self, buffer: Buffer, catalog: Catalog, tools: ToolIndex, start: int) -> None:
        self._buffer = buffer
        self._tools = tools
        self._block = CallBlock(buffer, catalog, tools, None, Opening(PLAIN), start, is_held=True)
        self._block.is_announced = self._block.is_enclosed = True
        self._use(PLAIN)
        self._declared: Collection[str] = ()

    def read_object(self) -> Reader[CallBuilder]:
        """Read a JSON object that gives its arguments before its name."""
        self._block.is_announced = False
        yield from Objects().read_call(self._block)
        if len(self._block.calls) != 1 or not self._block.offers(self._block.calls[0].name or ""):
            raise NotACall
        return self._checked(self._block.calls[0])

    def read(self, written_name: str, decoration: Decoration) -> Reader[CallBuilder]:
        """Raises `NotACall` for a definition."""
        buffer = self._buffer
        call = self._block.begin_call()
        call.name = unescaped(written_name)
        self._declared = self._block.parameters(call.name) or ()
        read = yield from self._reader_after(written_name, decoration)
        if not read:
            return call
        self.found = Found.ARGUMENTS
        yield from read(call)
        call.end = buffer.at
        return self._checked(call)

    def _reader_after(self, name: str, decoration: Decoration) -> Reader[_BodyReader | None]:
        buffer = self._buffer
        before_name = buffer.before(buffer.at - len(name), len(_GEMMA_HEAD))
        if buffer.char == "(":
            if (yield from buffer.match(_SIGNATURE)):  # run(cmd: str)
                raise NotACall
            buffer.skip(1)
            return partial(read_brackets, self._block, written_name=name, is_in_string=before_name.endswith(("'", '"')))
        if decoration.is_in_tag and (yield from buffer.match(_SELF_CLOSING)):
            return self._read_nothing
        if before_name == _GEMMA_HEAD and (yield from buffer.match(_BARE_KEY)):
            return self._read_gemma_braces
        return (yield from self._reach_body(decoration))

    def _read_nothing(self, call: CallBuilder) -> Reader[None]:
        """As in `<ping/>`."""
        call.arguments = {}
        yield from ()

    def _checked(self, call: CallBuilder) -> CallBuilder:
        """With no format to go by, nothing shows where a missing closer belongs, or that an odd key is meant."""
        if "missing_closer" in call.repairs or (call.is_untyped and call.repairs):
            call.fail("its markup is broken")
        tool = self._tools.find(call.name or "")
        if tool and call.arguments:  # the judge would do this too, but only after the keys have been checked
            unwrapped = unwrap(call.arguments, call.name or "", tool.shape, call, is_closed=True)
            call.source = call.source if unwrapped is call.arguments else None
            call.arguments = unwrapped
        declared = self._block.parameters(call.name) or ()
        arguments = call.arguments or {}
        if arguments.get("type") == "object" and ("properties" in arguments or "type" not in declared):
            raise NotACall  # it is the tool's schema
        if tool and tool.shape.takes_other_keys:  # for any other tool, validation reports such a key
            for key in sorted(arguments.keys() - tool.shape.keys - respellings(arguments, tool.shape).keys()):
                call.fail(f"the tool has no parameter {excerpt(key)}")
        return call

    def _use(self, spec: FormatSpec) -> None:
        self._block.spec = spec
        self._block.markers = closers_for(spec, (), "")

    def _reach_body(self, decoration: Decoration) -> Reader[_BodyReader | None]:
        """Pass the decoration after the name, and choose how to read what follows it."""
        buffer = self._buffer
        for _ in range(MAX_TOKENS):
            char = yield from buffer.peek()
            if char == "{":
                return self._read_braces
            if (yield from buffer.match(_END_OF_REASONING)):  # a thought's last word is no name for the call after it
                break
            if char == "<" and (yield from self._finds_tags()):
                return self._read_tags
            if read := (yield from self._reader_of_pairs(decoration)):
                return read
            if not (yield from self._pass_token(decoration)):
                break
        if not decoration.odd_words.isdisjoint(self._declared):  # <run cmd>
            self.found = Found.KEY
        return None

    def _reader_of_pairs(self, decoration: Decoration) -> Reader[_BodyReader | None]:
        """For `cmd="ls"` or `cmd: "ls"`, with no bracket of their own."""
        pair = yield from self._buffer.match(_PAIR)
        if not pair:
            return None
        if (pair["key"], pair["sign"]) == (_DEFINITION_KEY, ":"):
            raise NotACall
        if pair["key"] not in self._declared or pair["key"] in ARGUMENT_KEYS:
            return None
        return self._read_loose_pairs if decoration.has_call_word or pair["sign"] == "=" else self._read_data

    def _pass_token(self, decoration: Decoration) -> Reader[bool]:
        """False where the decoration ends. A key there, as in `run --cmd ls`, shows that a call was meant."""
        buffer = self._buffer
        option = yield from buffer.match(_OPTION)
        if option and option[1] in self._declared:
            self.found = Found.KEY
            return False
        token = yield from buffer.take(TOKEN)
        if not token:
            return False
        is_decoration = token[0] == _DASH or decoration.add(token[0])
        if is_decoration and decoration.brackets >= 0:
            return True
        if token[0] in self._declared and buffer.char in tuple(">=\"'"):  # run/cmd>ls
            self.found = Found.KEY
        return False

    def _finds_tags(self) -> Reader[bool]:
        for spec in TAGGED:
            assert isinstance(spec.body, Tags)
            opening = yield from self._buffer.match(spec.body.openers[0])
            key = opening and spec.body.key_of(opening)
            is_parameter = key and (not spec.body.key_is_tag or (key in self._declared and key not in ARGUMENT_KEYS))
            if is_parameter and (yield from self._buffer.match(spec.body_start)):
                self._use(spec)
                return True
        return False

    def _read_tags(self, call: CallBuilder) -> Reader[None]:
        yield from self._block.spec.body.read(self._block)
        if not (yield from self._buffer.match(self._block.markers.call_end)) and not call.fault:
            call.cut()

    def _read_braces(self, call: CallBuilder) -> Reader[None]:
        if (yield from self._buffer.match(_DELIMITED_BRACES)):
            yield from self._read_gemma_braces(call)
            return
        if (yield from self._buffer.match(_BRACED_OPTIONS)):
            yield from self._read_options(call)
            return
        yield from read_arguments(self._block, call)

    def _read_gemma_braces(self, call: CallBuilder) -> Reader[None]:
        """In `call:f{town:null}`, only the schema says whether a bare word is a string."""
        yield from Braces("<escape>").read(self._block)

    def _read_options(self, call: CallBuilder) -> Reader[None]:
        """Read `{--key "value" --other 2}`."""
        buffer = self._buffer
        buffer.skip(1)
        yield from self._read_pairs(call, _OPTION_PAIR)
        if call.fault == "truncated":
            return
        if (yield from next_token(buffer, call)) == "}":
            buffer.skip(1)
        else:
            call.fail("its arguments are not all of the form --name literal")
            yield from skip_rest(self._block, call)

    def _read_data(self, call: CallBuilder) -> Reader[None]:
        yield from self._read_pairs(call)
        self.found = Found.DATA

    def _read_loose_pairs(self, call: CallBuilder) -> Reader[None]:
        """With no bracket of their own, only what follows them shows that they are all there."""
        yield from self._read_pairs(call)
        end = self._buffer.at
        if not (yield from self._buffer.peek()):
            call.fail("nothing shows where its arguments end")
        self._buffer.seek(end)

    def _read_pairs(self, call: CallBuilder, key: Pattern = _PAIR) -> Reader[None]:
        """Read `key=value` or `key: value`, any number of times. The position ends after the last and its comma."""
        buffer, block = self._buffer, self._block
        block.begin_arguments(call)
        call.begin_members(is_untyped=False)
        end = buffer.at
        while not call.fault:
            yield from next_token(buffer, call)
            pair = yield from buffer.take(key)
            if not pair:
                break
            call.key(pair["key"])
            value = yield from read_value(block, call, python=pair["sign"] == "=")
            call.value(value)
            end = buffer.at
            if (yield from buffer.peek()) == ",":
                buffer.skip(1)
                end = buffer.at
        buffer.seek(end)
        block.end_arguments(call)


# What stands around the name and its body


_SENTENCE_END = re.compile(r"[!?。：！？]|.[.:]").match
_ADDRESS = re.compile(r"(?:to=?functions\.|\bdefault_api:|<(?:tool|function)_name>|FUNCTION✿:? ?)\Z").search
_CODE_BEFORE = re.compile(r"(?m)(?:^[ \t]*(?:>>>|//|/\*|\| )| = ).*\Z").search
_ENDS_IN_CODE = re.compile(r"(?m)^[ \t]*(?=[a-z_])(?:(?:import|from) |.*[=(){};:])(?:.*[^.!?\s])?[ \t\r]*\Z").search
_BULLET = re.compile(r"(?m)^[ \t]*[-+]>? \Z").search
_AFTER_WORD = re.compile(r"\w `?\Z").search
_WORD_FOLLOWS = Pattern(r"[`'\"*\])}]{0,8}[,:]? (?u:[^\W\d]{1,32})[ ,.']|[`*]{1,3}[.?]|\?")
_NEW_SENTENCE = re.compile(r" [A-Z][a-z']").match  # as in `run(cmd="ls") Done.`
SENTENCE = Pattern(r"[*#(]{0,4} ?(?:[A-Z][a-z',]{0,32}[ :]|[^\x00-\x7f])(?! ?=)")
_KEY_FOLLOWS = Pattern(r"""[\s,<"'-]{0,64}(?u:([\w-]{1,128}))["']? ?[:=>]""")
_BODY_FOLLOWS = Pattern(r"""\(|["']?[:,]? ?\{|",\s{0,16}"\w{1,16}": ?\{""")  # the last is `", "arguments": {`
_LISTS_WORDS = Pattern(r"([\w.-]{1,128})\(((?:\w{1,64}, ){0,16}\w{1,64})\)")
_CLOSING_TAG = Pattern(r"</([^<>\n]{1,128})>", ["</"])
_BLANKS = Pattern(r"[ \t\r]{1,64}")


class ImprovisedCalls(NamedTuple):
    """Attempts with nothing but decoration between them."""

    calls: list[CallBuilder]
    form: Form
    is_doubtful: bool = False
    """They could as well be part of a sentence, a program or a document."""


def read_improvised(
    buffer: Buffer, catalog: Catalog, tools: ToolIndex, text_before: str, is_marked: bool, is_in_fence: bool
) -> Reader[ImprovisedCalls]:
    """Read from a name, or from decoration before it. Raises `NotACall` for a mention."""
    if (yield from buffer.match(catalog.any_parameter)):
        return (yield from _read_remains(buffer, catalog))
    return (yield from _ImprovisedReader(buffer, catalog, tools, is_in_fence).read(text_before, is_marked))


class Lead(Enum):
    """What stands before the first attempt's decoration."""

    NOTHING = auto()
    PROSE = auto()
    MARKER = auto()
    """A format's own, though its body does not follow: `<tool_call>run cmd="ls"`."""


class _ImprovisedReader:
    _lead: Lead
    _is_addressed: bool
    """A marker or a header, such as `to=functions.`, says that the name is a tool's."""

    def __init__(self, buffer: Buffer, catalog: Catalog, tools: ToolIndex, is_in_fence: bool) -> None:
        self._buffer = buffer
        self._catalog = catalog
        self._tools = tools
        self._is_in_fence = is_in_fence
        self._decoration = Decoration()
        self._calls: list[CallBuilder] = []
        self._is_doubtful = False
        self._line_end: int | None = None
        """Where the last line ends that had only decoration after a call."""

    def read(self, text_before: str, is_marked: bool) -> Reader[ImprovisedCalls]:
        buffer = self._buffer
        start = buffer.at
        decoration_start, decoration = split_off(text_before)
        self._decoration = decoration
        self._lead = Lead.MARKER if is_marked else Lead.PROSE if decoration_start else Lead.NOTHING
        if not (yield from self._reach_attempt()):
            raise NotACall
        written = text_before + buffer.slice(start, buffer.at)
        self._is_addressed = is_marked or bool(_ADDRESS(written))
        if not is_marked:
            self._check_text_before(written, decoration_start)
        may_be_described = self._lead is Lead.PROSE or self._is_doubtful
        if may_be_described and (yield from self._is_signature()):
            raise NotACall

        yield from self._read_attempt(start)
        self._is_doubtful |= decoration.is_loose
        form = Form.FENCED if decoration.is_in_fence or decoration.has_backtick else Form.BARE
        decoration.may_be_loose = self._is_doubtful  # after a clear call, "Now" begins a sentence
        yield from self._read_later_attempts()
        yield from self._end()
        return self._as_meant(form)

    def _as_meant(self, form: Form) -> ImprovisedCalls:
        """How sure it is that what was read was meant as calls."""
        is_broken = any(call.fault == "malformed" for call in self._calls)
        if self._decoration.has_odd_tag and self._is_in_fence:  # <config><run>…, in a block of XML
            raise NotACall
        if self._is_doubtful and not any(call.arguments or call.fault for call in self._calls):
            raise NotACall  # `f()` is also how prose names a function
        may_be_document = self._decoration.has_odd_tag and self._lead is Lead.PROSE
        may_be_program = is_broken and self._is_in_fence
        # A recipient's header with a body that cannot be read is a call that failed, whatever the prose says.
        if self._lead is Lead.MARKER or (self._is_addressed and is_broken):
            form = Form.MARKED
        return ImprovisedCalls(self._calls, form, self._is_doubtful or may_be_document or may_be_program)

    def _is_signature(self) -> Reader[bool]:
        """Whether the brackets only list the tool's keys, as in `search(query, limit)`."""
        found = yield from self._buffer.match(_LISTS_WORDS)
        tool = found and self._tools.find(found[1])
        return bool(found and tool and tool.shape.properties.issuperset(found[2].split(", ")))

    def _read_later_attempts(self) -> Reader[None]:
        while (yield from self._reach_attempt()):
            start = self._buffer.at
            try:
                yield from self._read_attempt(start)
            except NotACall:  # a tool is only mentioned after the run
                if not self._buffer.reread(start):
                    raise
                return

    def _check_text_before(self, text: str, decoration_start: int) -> None:
        """An attempt begins a line or follows a whole sentence. In mid-sentence or in code, the name is a mention."""
        decoration = self._decoration
        follows_word = bool(_AFTER_WORD(text)) and not decoration.has_tag
        self._is_doubtful = decoration.is_loose or follows_word or bool(_BULLET(text))
        if _CODE_BEFORE(text):  # `>>> run(…)`, `x = [run(…)]`
            raise NotACall
        begins_line = decoration_start == 0 or "\n" in text[decoration_start:]
        if not begins_line:
            self._check_prose_on_its_line(text, decoration_start)
            return
        is_bare = not (decoration.has_tag or decoration.has_backtick)
        if is_bare and _ENDS_IN_CODE(_prose_in(text, decoration_start)):  # the line above is `if ready:`
            raise NotACall

    def _check_prose_on_its_line(self, text: str, decoration_start: int) -> None:
        """`Let me look. run(…)` is an attempt, and `then call: run(…)` may be one. `os.run(…)` is none."""
        if self._decoration.has_backtick:
            raise NotACall
        decoration = text[decoration_start:]
        is_labelled = self._decoration.has_call_word and ":" in decoration
        if is_labelled or _ADDRESS(text) or _BULLET(text):
            self._is_doubtful = True
        elif not _SENTENCE_END(text, decoration_start - 1) or re.fullmatch(r"\.|:+", decoration):
            raise NotACall

    def _reach_attempt(self) -> Reader[bool]:
        """Pass decoration, up to an attempt, or else to what is not decoration."""
        buffer, decoration = self._buffer, self._decoration
        self._line_end = None
        for _ in range(MAX_TOKENS):
            yield from buffer.take(_BLANKS)
            name = yield from self._tools.names.at(buffer)
            if name and decoration.is_in_closing_tag:
                decoration.add_name()
                buffer.skip(len(name))
            elif name or (yield from buffer.match(ARGUMENTS_FIRST)):
                return True
            token = yield from buffer.match(TOKEN)
            if not token or (yield from self._is_the_scanners(token[0])):
                self._line_end = buffer.at
                break
            if token[0] == "\n":
                self._line_end = buffer.at
            if not decoration.add(token[0]):
                break
            buffer.skip(len(token[0]))
        return False

    def _is_the_scanners(self, token: str) -> Reader[bool]:
        """Whether a marker is here that changes what the text after it means."""
        is_before_first = not self._calls
        if token.startswith("```"):
            closes_own_fence = self._decoration.is_in_fence and not self._is_in_fence
            return not (is_before_first or closes_own_fence)
        if is_before_first and self._lead is Lead.MARKER:
            return False
        if token[0] not in self._catalog.alphabet or (yield from self._buffer.match(self._catalog.any_closer)):
            return False
        return bool((yield from self._buffer.match(self._catalog.stops)))

    def _read_attempt(self, start: int) -> Reader[None]:
        buffer = self._buffer
        body = Body(buffer, self._catalog, self._tools, start)
        name = yield from self._tools.names.at(buffer)
        if not name:
            self._calls.append((yield from body.read_object()))
            return
        is_tag = buffer.before(buffer.at, 1) == "<"
        buffer.skip(len(name))
        after_name = buffer.at
        if not self._decoration.add_name():
            raise NotACall
        if unescaped(name) not in self._tools.by_name:
            yield from self._check_respelt_name(is_tag)
        call = yield from body.read(name, self._decoration)
        self._is_doubtful |= body.found is Found.DATA
        if body.found in (Found.NOTHING, Found.KEY):
            buffer.seek(after_name)
            yield from self._pass_unreadable(self._is_addressed or body.found is Found.KEY, is_tag)
            call.fail("its arguments are in no form that can be read")
            call.end = buffer.at
        self._calls.append(call)

    def _check_respelt_name(self, is_tag: bool) -> Reader[None]:
        """`Search` also begins a sentence or a heading, so its body must follow at once, unless "a call" is said."""
        is_announced = self._is_addressed or self._decoration.has_call_word or self._decoration.has_tag
        if not (is_announced or (yield from self._buffer.match(_BODY_FOLLOWS))):
            raise NotACall
        is_component = is_tag and self._buffer.char == " "  # as in <Search query="cats" />
        self._is_doubtful |= not self._is_addressed and (self._is_in_fence or is_component)

    def _pass_unreadable(self, is_attempt: bool, is_tag: bool) -> Reader[None]:
        """A name with no body is talk, unless a marker, a key or a closing tag shows more."""
        buffer = self._buffer
        if not (is_attempt or is_tag):
            raise NotACall
        if not is_tag:
            yield from buffer.find(self._catalog.edges)
        elif not ((yield from self._pass_closing_tag()) or is_attempt):
            raise NotACall

    def _pass_closing_tag(self) -> Reader[bool]:
        """Move past the next one that is named after a tool, or else to the end."""
        while tag := (yield from self._buffer.find(_CLOSING_TAG)):
            self._buffer.skip(len(tag[0]))
            if self._tools.names.look_up(tag[1], 0)[0] == tag[1]:
                return True
        return False

    def _end(self) -> Reader[None]:
        """Move to the last attempt's end."""
        decoration, last = self._decoration, self._calls[-1]
        closes_too_much = min(decoration.brackets, decoration.tags) < 0
        if self._lead is Lead.PROSE and closes_too_much:
            if decoration.has_odd_tag or not decoration.has_tag:  # it closes a document that the attempt is part of
                raise NotACall
            last.fail("the markup around it is broken")
        tool = self._tools.find(last.name or "")
        lacking = last.lacking(tool.shape.properties if tool else None)
        if not decoration.odd_words.isdisjoint(lacking):  # <call dry_run="true">run(…)</call>
            last.fail(OUTSIDE)
        if self._line_end is None:
            yield from self._end_in_mid_line()
        else:
            yield from self._end_with_line(self._line_end, lacking)

    def _end_in_mid_line(self) -> Reader[None]:
        """As in `run(cmd="ls") lists the files`, which is a sentence."""
        last = self._calls[-1]
        self._buffer.seek(last.end)
        if self._lead is Lead.PROSE:
            raise NotACall
        may_begin_sentence = self._lead is Lead.NOTHING and self._decoration.brackets <= 0
        word = may_begin_sentence and (yield from self._buffer.match(_WORD_FOLLOWS))
        if word and not _NEW_SENTENCE(word[0]):
            raise NotACall
        last.fail("other text follows it on its line")
        self._is_doubtful = True

    def _end_with_line(self, line_end: int, lacking: list[str]) -> Reader[None]:
        """The next line may still hold an argument, or show that all this is a program."""
        buffer, last = self._buffer, self._calls[-1]
        buffer.seek(line_end)
        key = yield from buffer.match(_KEY_FOLLOWS)
        if key and key[1] in lacking:
            last.fail(OUTSIDE)
        char = yield from buffer.peek()
        is_over = char in ("", "`", "~") or char in self._catalog.line_markers
        is_sentence = not self._is_in_fence and (yield from buffer.match(SENTENCE))
        if self._decoration.brackets > 0 and not is_over:
            last.fail("a bracket around it is not closed")
        buffer.seek(line_end)
        last.end = line_end
        if is_over or is_sentence or self._lead is Lead.MARKER or any(call.fault for call in self._calls):
            return
        # In a fence, what follows is plainly more code. Outside one, it may as well be a careless sentence.
        if self._is_in_fence:
            raise NotACall
        self._is_doubtful = True


def _prose_in(text_before: str, decoration_start: int) -> str:
    """The text, to the end of its last line that is not all decoration."""
    return (
        text_before[:decoration_start] + text_before[decoration_start:].partition("\n")[0] if decoration_start else ""
    )


def _read_remains(buffer: Buffer, catalog: Catalog) -> Reader[ImprovisedCalls]:
    """Read the parameters and the closer of a marked call that has lost its name."""
    call = CallBuilder(IMPROVISED, buffer.at)
    call.fail("it has no name")
    while (yield from buffer.take(catalog.any_parameter)):
        yield from buffer.find(catalog.any_closer)
        closers = 0
        while (yield from buffer.take(catalog.any_closer)):
            closers += 1
            call.end = buffer.at
            yield from buffer.peek()
        if closers > 1:
            buffer.seek(call.end)
            return ImprovisedCalls([call], Form.MARKED)
    raise NotACall
