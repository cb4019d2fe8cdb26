"""Resumable reading of text that arrives in pieces."""
