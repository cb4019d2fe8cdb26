"""`toolcall-parse check`: tasks run on a real model, to see whether its calls work."""
