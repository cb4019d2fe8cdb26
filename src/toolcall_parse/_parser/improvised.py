"""Calls that no format lists, such as `Tool Use: run(cmd="ls")`. docs/reference/parsing.md has the rules.

The reader starts from an offered name, tries each grammar on what follows it, and then checks that nothing but
decoration stands around the two. Whatever could as well be a sentence or a program is text, or at most unconfirmed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from .._formats.builtin import IMPROVISED, PLAIN, TAGGED
from .._formats.catalog import Catalog, closers_for
from .._formats.spec import Form, FormatSpec
from .._grammars.base import NotACall
from .._grammars.braces import Braces
from .._grammars.builder import CallBuilder, excerpt
from .._grammars.objects import ARGUMENT_KEYS, Objects
from .._grammars.sequence import OUTSIDE
from .._grammars.strings import DELIMITER
from .._grammars.tags import Tags
from .._grammars.values import next_token, read_arguments, read_value, skip_rest
from .._text.buffer import Buffer, Reader
from .._text.patterns import GAP, Pattern
from .._tools.alignment import respellings
from .._tools.conversion import unwrap
from .._tools.index import ToolIndex
from .call_block import CallBlock, Opening
from .decoration import ARGUMENTS_FIRST, MAX_TOKENS, TOKEN, Decoration, split_off

# The arguments after an offered name, in whichever grammar they are written.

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
_DASH = "-"
_DEFINITION_KEY = "description"
_ESCAPED_UNDERSCORE = "\\_"

_BodyReader = Callable[[CallBuilder], Reader[None]]


class Body:
    """One attempt, from just after its name."""

    def __init__(self, buffer: Buffer, catalog: Catalog, tools: ToolIndex, start: int) -> None:
        self._buffer = buffer
        self._tools = tools
        self._block = CallBlock(buffer, catalog, tools, None, Opening(PLAIN), start, is_held=True)
        self._block.is_announced = self._block.is_enclosed = True
        self._use(PLAIN)
        self._declared: Collection[str] = ()
        self.names_a_key = False
        """No body could be read, but one of the tool's keys stands where it would begin."""
        self.may_be_data = False

    def read_object(self) -> Reader[CallBuilder]:
        """Read a JSON object that gives its arguments before its name."""
        self._block.is_announced = False
        yield from Objects().read_call(self._block)
        if len(self._block.calls) != 1 or not self._block.offers(self._block.calls[0].name or ""):
            raise NotACall
        return self._checked(self._block.calls[0])

    def read(self, written_name: str, decoration: Decoration) -> Reader[CallBuilder]:
        """If no body follows, the call has no arguments and no fault. Raises `NotACall` for a definition."""
        buffer = self._buffer
        call = self._block.begin_call()
        call.name = written_name.replace(_ESCAPED_UNDERSCORE, "_")
        self._declared = self._block.parameters(call.name) or ()
        start = buffer.at
        before_name = buffer.before(start - len(written_name), len(_GEMMA_HEAD))
        is_in_string = before_name.endswith(("'", '"')) and buffer.char == "("
        read = yield from self._reader_after(before_name, decoration)
        if not read:
            return call
        yield from read(call)
        call.end = buffer.at
        if is_in_string and "\\" in buffer.slice(start, buffer.at).replace('\\"', "").replace("\\'", ""):
            call.fail("it stands in a string, so its backslashes can be read in two ways")
        if _ESCAPED_UNDERSCORE in written_name and "\\" in repr(list((call.arguments or {}).values())):
            call.fail("it is escaped as Markdown, so its backslashes can be read in two ways")
        return self._checked(call)

    def _reader_after(self, before_name: str, decoration: Decoration) -> Reader[_BodyReader | None]:
        buffer = self._buffer
        if buffer.char == "(":
            return self._read_brackets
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
        declared = self._block.parameters(call.name) or ()
        arguments = call.arguments or {}
        if arguments.get("type") == "object" and ("properties" in arguments or "type" not in declared):
            raise NotACall
        tool = self._tools.find(call.name or "")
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
            if char == "<" and (yield from self._finds_tags()):
                return self._read_tags
            if read := (yield from self._reader_of_pairs(decoration)):
                return read
            if not (yield from self._pass_token(decoration)):
                break
        self.names_a_key |= not decoration.odd_words.isdisjoint(self._declared)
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
            self.names_a_key = True
            return False
        token = yield from buffer.take(TOKEN)
        if not token:
            return False
        is_decoration = token[0] == _DASH or decoration.add(token[0])
        if is_decoration and decoration.brackets >= 0:
            return True
        self.names_a_key = token[0] in self._declared and buffer.char in tuple(">=\"'")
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
        self._unwrap(call)

    def _read_gemma_braces(self, call: CallBuilder) -> Reader[None]:
        """In `call:f{town:null}`, only the schema says whether a bare word is a string."""
        yield from Braces("<escape>").read(self._block)

    def _read_options(self, call: CallBuilder) -> Reader[None]:
        """Read `{--key "value" --other 2}`."""
        self._buffer.skip(1)
        yield from self._read_pairs(call, _OPTION_PAIR)
        yield from self._take_closer(call, "}", "--name literal")

    def _unwrap(self, call: CallBuilder) -> None:
        """The judge would do this too, but only after the keys have been checked."""
        tool = self._tools.find(call.name or "")
        if not (tool and call.arguments):
            return
        arguments = unwrap(call.arguments, call.name or "", tool.shape, call, is_closed=True)
        if arguments is not call.arguments:
            call.arguments = arguments
            call.source = None

    def _read_brackets(self, call: CallBuilder) -> Reader[None]:
        buffer = self._buffer
        if (yield from buffer.match(_SIGNATURE)):
            raise NotACall
        buffer.skip(1)
        if (yield from buffer.peek()) == "{":
            yield from self._read_braces(call)
        else:
            yield from self._read_pairs(call)
        yield from self._take_closer(call, ")", "name=literal")

    def _take_closer(self, call: CallBuilder, closer: str, form: str) -> Reader[None]:
        if call.fault == "truncated":
            return
        if (yield from next_token(self._buffer, call)) == closer:
            self._buffer.skip(1)
        else:
            call.fail(f"its arguments are not all of the form {form}")
            yield from skip_rest(self._block, call)

    def _read_data(self, call: CallBuilder) -> Reader[None]:
        yield from self._read_pairs(call)
        self.may_be_data = True  # as in {"type": "search", "name": "maps"}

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
            call.key(pair["key"].replace(_ESCAPED_UNDERSCORE, "_"))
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


class _ImprovisedReader:
    def __init__(self, buffer: Buffer, catalog: Catalog, tools: ToolIndex, is_in_fence: bool) -> None:
        self._buffer = buffer
        self._catalog = catalog
        self._tools = tools
        self._is_in_fence = is_in_fence
        self._decoration = Decoration()
        self._calls: list[CallBuilder] = []
        self._form = Form.BARE
        self._is_doubtful = False
        self._line_end: int | None = None
        """Where the last line ends that had only decoration after a call."""

    def read(self, text_before: str, is_marked: bool) -> Reader[ImprovisedCalls]:
        buffer = self._buffer
        start = buffer.at
        decoration_start, self._decoration = split_off(text_before)
        if not (yield from self._reach_attempt(passes_markers=is_marked, passes_fences=True)):
            raise NotACall
        written = text_before + buffer.slice(start, buffer.at)
        is_addressed = is_marked or bool(_ADDRESS(written))
        follows_prose = bool(decoration_start) and not is_marked
        if not is_marked:
            self._check_text_before(written, decoration_start)
        if (follows_prose or self._is_doubtful) and (yield from self._is_signature()):
            raise NotACall

        yield from self._read_attempt(start, is_addressed)
        self._is_doubtful |= self._decoration.is_loose
        if self._decoration.is_in_fence or self._decoration.has_backtick:
            self._form = Form.FENCED
        self._decoration.may_be_loose = self._is_doubtful  # after a clear call, "Now" begins a sentence
        yield from self._read_later_attempts(is_addressed)
        yield from self._end(follows_prose, is_marked)
        return self._as_meant(follows_prose, is_marked, is_addressed)

    def _as_meant(self, follows_prose: bool, is_marked: bool, is_addressed: bool) -> ImprovisedCalls:
        """How sure it is that what was read was meant as calls."""
        is_broken = any(call.fault == "malformed" for call in self._calls)
        if self._decoration.has_odd_tag and self._is_in_fence:
            raise NotACall
        if self._is_doubtful and not any(call.arguments or call.fault for call in self._calls):
            raise NotACall  # `f()` is also how prose names a function
        may_be_document = self._decoration.has_odd_tag and follows_prose
        may_be_program = is_broken and self._is_in_fence
        # A recipient's header with a body that cannot be read is a call that failed, whatever the prose says.
        form = Form.MARKED if is_marked or (is_addressed and is_broken) else self._form
        return ImprovisedCalls(self._calls, form, self._is_doubtful or may_be_document or may_be_program)

    def _is_signature(self) -> Reader[bool]:
        """Whether the brackets only list the tool's keys, as in `search(query, limit)`."""
        found = yield from self._buffer.match(_LISTS_WORDS)
        tool = found and self._tools.find(found[1])
        return bool(found and tool and tool.shape.properties.issuperset(found[2].split(", ")))

    def _read_later_attempts(self, is_addressed: bool) -> Reader[None]:
        while (yield from self._reach_attempt(passes_markers=False, passes_fences=False)):
            start = self._buffer.at
            try:
                yield from self._read_attempt(start, is_addressed)
            except NotACall:  # a tool is only mentioned after the run
                if not self._buffer.reread(start):
                    raise
                return

    def _check_text_before(self, text: str, decoration_start: int) -> None:
        """An attempt begins a line or follows a whole sentence. In mid-sentence or in code, the name is a mention."""
        decoration = self._decoration
        follows_word = bool(_AFTER_WORD(text)) and not decoration.has_tag
        self._is_doubtful = decoration.is_loose or follows_word or bool(_BULLET(text))
        if _CODE_BEFORE(text):
            raise NotACall
        begins_line = decoration_start == 0 or "\n" in text[decoration_start:]
        if not begins_line:
            self._check_prose_on_its_line(text, decoration_start)
            return
        is_bare = not (decoration.has_tag or decoration.has_backtick)
        if is_bare and _ENDS_IN_CODE(_prose_in(text, decoration_start)):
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

    def _reach_attempt(self, passes_markers: bool, passes_fences: bool) -> Reader[bool]:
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
            may_pass = token and (passes_fences if token[0].startswith("```") else passes_markers)
            if not token or (not may_pass and (yield from self._is_the_scanners(token[0]))):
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
        if token.startswith("```"):
            return self._is_in_fence or not self._decoration.is_in_fence
        if token[0] not in self._catalog.line_markers or (yield from self._buffer.match(self._catalog.any_closer)):
            return False
        return bool((yield from self._buffer.match(self._catalog.stops)))

    def _read_attempt(self, start: int, is_addressed: bool) -> Reader[None]:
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
        if name.replace("\\_", "_") not in self._tools.by_name:
            yield from self._check_respelt_name(is_addressed, is_tag)
        call = yield from body.read(name, self._decoration)
        self._is_doubtful |= body.may_be_data
        if call.arguments is None and not call.fault:
            buffer.seek(after_name)
            yield from self._pass_unreadable(is_addressed or body.names_a_key, is_tag)
            call.fail("its arguments are in no form that can be read")
            call.end = buffer.at
        self._calls.append(call)

    def _check_respelt_name(self, is_addressed: bool, is_tag: bool) -> Reader[None]:
        """`Search` also begins a sentence or a heading, so its body must follow at once, unless "a call" is said."""
        is_announced = is_addressed or self._decoration.has_call_word or self._decoration.has_tag
        if not (is_announced or (yield from self._buffer.match(_BODY_FOLLOWS))):
            raise NotACall
        is_component = is_tag and self._buffer.char == " "  # as in <Search query="cats" />
        self._is_doubtful |= not is_addressed and (self._is_in_fence or is_component)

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

    def _end(self, follows_prose: bool, is_marked: bool) -> Reader[None]:
        """Move to the last attempt's end."""
        decoration, last = self._decoration, self._calls[-1]
        closes_too_much = min(decoration.brackets, decoration.tags) < 0
        if follows_prose and closes_too_much:
            if decoration.has_odd_tag or not decoration.has_tag:  # it closes a document that the attempt is part of
                raise NotACall
            last.fail("the markup around it is broken")
        tool = self._tools.find(last.name or "")
        lacking = last.lacking(tool.shape.properties if tool else None)
        if not decoration.odd_words.isdisjoint(lacking):
            last.fail(OUTSIDE)
        if self._line_end is None:
            yield from self._end_in_mid_line(follows_prose, is_marked)
        else:
            yield from self._end_with_line(self._line_end, lacking, is_marked)

    def _end_in_mid_line(self, follows_prose: bool, is_marked: bool) -> Reader[None]:
        """As in `run(cmd="ls") lists the files`, which is a sentence."""
        last = self._calls[-1]
        self._buffer.seek(last.end)
        if follows_prose:
            raise NotACall
        may_begin_sentence = not is_marked and self._decoration.brackets <= 0
        word = may_begin_sentence and (yield from self._buffer.match(_WORD_FOLLOWS))
        if word and not _NEW_SENTENCE(word[0]):
            raise NotACall
        last.fail("other text follows it on its line")
        self._is_doubtful = True

    def _end_with_line(self, line_end: int, lacking: list[str], is_marked: bool) -> Reader[None]:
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
        if is_over or is_sentence or is_marked or any(call.fault for call in self._calls):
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
