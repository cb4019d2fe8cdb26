"""Calls that no format lists. docs/parsing.md has the rules."""
