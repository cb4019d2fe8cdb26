import asyncio
import threading

import pytest

from tests import sdks
from tests.server import Server
from tests.support import running_proxy
from toolcall_parse import wrap


@pytest.fixture(scope="session")
def proxied():
    """It gives up as `wrap` does, so that one check fits both."""
    flags = ("--formats", "hermes", "--give-up", "error")
    with Server("") as server, running_proxy(server.url, *flags) as (process, url):
        threading.Thread(target=process.stdout.read, daemon=True).start()  # a full pipe would block it
        yield server, url


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def is_streamed(request):
    return request.param


@pytest.fixture
def ask(server, is_streamed):
    """Asks once through a wrapped SDK client."""

    def ask(api, options=None, /, **request):
        with sdks.client_for(api, server.url) as client:
            return sdks.ask(
                api, wrap(client, **options or {}), sdks.request_for(api, **request), is_streamed=is_streamed
            )

    return ask


@pytest.fixture(params=["sync", "async", "proxy"])
def replay(request, server, proxied):
    """Plays a reply to a wrapped SDK client of either kind, or through the proxy to a plain one."""

    async def ask_async(api, body, is_streamed):
        async with sdks.client_for(api, server.url, is_async=True) as client:
            return await sdks.ask_async(api, wrap(client), body, is_streamed=is_streamed)

    def replay(api, reply, body, is_streamed):
        is_proxied = request.param == "proxy"
        (proxied[0] if is_proxied else server).play(reply)
        if request.param == "async":
            return asyncio.run(ask_async(api, body, is_streamed))
        with sdks.client_for(api, proxied[1] if is_proxied else server.url) as client:
            return sdks.ask(api, client if is_proxied else wrap(client), body, is_streamed=is_streamed)

    return replay
