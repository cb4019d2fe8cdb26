"""One request and its reply, in any protocol: emulation, retries and streams, with no I/O."""
