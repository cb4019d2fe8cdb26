"""The one engine behind `extract` and `StreamParser`. `parser.py` is the place to start."""
