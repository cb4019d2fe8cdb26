from tests.protocols.conftest import ask, is_streamed, proxied, replay  # noqa: F401
