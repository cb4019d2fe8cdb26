"""The one engine behind `extract` and `StreamParser`."""
