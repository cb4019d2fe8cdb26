"""The offered tools: their names, their types and their validation."""
