"""One turn: from the caller's request to valid calls, an answer or an error. `loop.py` is the place to start."""
