"""Write calls as any model would, and fuzz an agent loop with them. Needs the extra `testing`."""

from ._render import render
from ._strategies import Reply, calls, chunkings, damaged, replies

__all__ = ["Reply", "calls", "chunkings", "damaged", "render", "replies"]
