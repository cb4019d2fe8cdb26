"""Which headers cross the proxy. The same rules hold in both directions."""

from __future__ import annotations

import httpx

_NOT_RELAYED = frozenset(
    {
        # Those of one connection.
        *("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "te", "trailer", "expect"),
        # Those that the proxy's own client and server decide.
        *("content-length", "accept-encoding", "date", "server"),
        # Those by which the proxy and a browser deal with each other.
        *("origin", "cookie", "set-cookie"),
    }
)
_NOT_RELAYED_PREFIXES = ("proxy-", "access-control-")
_OF_PACKED_BYTES = frozenset({"content-encoding", "content-md5", "content-digest", "repr-digest", "digest"})


def relayed(headers: httpx.Headers, *, is_unpacked: bool) -> list[tuple[bytes, bytes]]:
    """`is_unpacked` says that the body arrived with a Content-Encoding, and goes on without."""
    dropped = _NOT_RELAYED.union(tokens(headers, "connection"))
    if is_unpacked:
        dropped |= _OF_PACKED_BYTES
    kept = []
    for raw_name, value in headers.raw:
        name = raw_name.decode("latin-1").lower()
        if name not in dropped and not name.startswith(_NOT_RELAYED_PREFIXES):
            kept.append((raw_name.lower(), value))
    return kept


def tokens(headers: httpx.Headers, name: str) -> list[str]:
    """The items of a header that is a list, such as `Connection: close, X-Hop`."""
    return [item.lower() for item in headers.get_list(name, split_commas=True) if item]


def encodings_of(headers: httpx.Headers) -> list[str]:
    return [encoding for encoding in tokens(headers, "content-encoding") if encoding != "identity"]
