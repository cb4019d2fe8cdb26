"""Patterns mean what they mean in ECMAScript."""

import pytest
from hypothesis import Phase, find, settings

from tests.support import hermes, tool
from toolcall_parse import Toolset, extract
from toolcall_parse.testing import calls


def matches(pattern, text):
    return bool(extract(hermes("f", v=text), [tool("f", v={"pattern": pattern})], repair=False).tool_calls)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^[^]$", "\n", ""),
        ("^a[]?$", "a", "a]"),
        (r"^\u{1F600}$", "😀", "u"),
        (r"^\ud83d\ude00+$", "😀😀", "😁"),
        (r"^\ud83d[\ude00-\ude4f]$", "😁", "🚀"),
        (r"^[\ud83d\ude00-\ud83d\ude4f]$", "😁", "🚀"),
        (r"^(?<$n>a|b)\k<$n>$", "aa", "ab"),
        (r"^(?:(a)|b)\1$", "b", "a"),
        (r"^\1(a\1)$", "a", "aa"),
        (r"^\cJ\101\0$", "\nA\0", "cJ"),
        ("^/api/{id}$", "/api/{id}", "/api/"),
        ("^(?:cat){e<=1}$", "cat{e<=1}", "cut"),
        ("^a{,2}$", "a{,2}", "aa"),
        ("^a{1,9999999999}$", "aa", ""),
        (r"^\w$", "_", "é"),
        (r"^[\W]$", "é", "a"),
        (r"^[^\D]$", "1", "١"),
        (r"a\b", "aé", "ab"),
        (r"^\s$", "\ufeff", "\x85"),
        ("^.$", "😀", "\r"),
        ("^[[:alpha:]]$", "a]", "b"),
        (r"^[\w-.]$", "-", ","),
        (r"^\h\_[\b]$", "h_\b", " _\b"),
        (r"^\p{Script=Greek}$", "α", "a"),
        ("^(?s:.).$", "\na", "\n\n"),
        ("(?m:^b$)", "a\rb", "ab"),
        # Python and Rust write these, and no one means by them what ECMAScript would read.
        (r"(?i)\A(?P<n>a)(?P=n)\pL\z", "AAé", "AAé\n"),
        ("(?x) ^ a+ $  # letters", "aa", "a a"),
    ],
)
def test_what_a_pattern_matches(pattern, good, bad):
    assert matches(pattern, good)
    assert not matches(pattern, bad)


@pytest.mark.parametrize("pattern", ["(", ")", "[a", "[a-", "a\\", "[b-a]", "*", "(?R)", r"(?<a>.)\k<b>", r"\p{Nope}"])
def test_an_invalid_pattern_raises_at_once(pattern):
    with pytest.raises(ValueError, match=r"the pattern .* is invalid"):
        Toolset([tool("f", v={"pattern": pattern})])


@pytest.mark.parametrize("pattern", [r"^(?<id>\d{3})-{x}[^]$", r"^\u{1F600}\s\S$", r"^\p{L}+$"])
def test_generated_calls_fit_a_pattern(pattern):
    schema = {"properties": {"v": {"type": "string", "pattern": pattern}}, "required": ["v"]}
    strategy = calls([{"name": "f", "parameters": schema}])
    call = find(strategy, lambda call: True, settings=settings(phases=[Phase.generate], database=None))
    assert matches(pattern, call["arguments"]["v"])
