"""Reads a request's body and unpacks it. One limit holds both for what arrives and for what it unpacks to."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from collections.abc import Callable

from starlette.requests import Request

from .errors import ProxyError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY = 32 * 1024 * 1024


async def read_body(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for piece in request.stream():
        body += piece
        _check_size(len(body))
    return bytes(body)


def unpack(body: bytes, encodings: list[str]) -> bytes:
    # Layers are refused, since each would be allowed the whole limit's work again.
    if len(encodings) != 1 or encodings[0] not in _UNPACKERS:
        raise ProxyError(415, "unsupported_encoding", "Content-Encoding must be one of gzip, deflate and zstd.")
    (encoding,) = encodings
    try:
        # One byte over the limit shows a bomb for what it is, and the rest stays packed.
        unpacked = _UNPACKERS[encoding](body, MAX_BODY + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError):
        raise ProxyError(400, "invalid_encoding", f"The request's body is not valid {encoding}.") from None
    _check_size(len(unpacked))
    return unpacked


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise ProxyError(413, "request_too_large", f"The request's body is over the limit of {MAX_BODY >> 20} MiB.")


def _unpack_gzip(body: bytes, limit: int) -> bytes:
    with gzip.open(io.BytesIO(body)) as file:
        return file.read(limit)


def _unpack_zstd(body: bytes, limit: int) -> bytes:
    with zstd.open(io.BytesIO(body)) as file:
        return file.read(limit)


def _unpack_deflate(body: bytes, limit: int) -> bytes:
    decompressor = zlib.decompressobj()
    unpacked = decompressor.decompress(body, limit)
    is_cut_short = len(unpacked) < limit and not decompressor.eof
    if is_cut_short or decompressor.unused_data:
        raise zlib.error("the data and the body do not end together")
    return unpacked


_UNPACKERS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": _unpack_gzip,
    "x-gzip": _unpack_gzip,
    "deflate": _unpack_deflate,
    "zstd": _unpack_zstd,
}
