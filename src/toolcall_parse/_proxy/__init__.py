"""`toolcall-parse serve`: `wrap`, as an HTTP proxy."""
