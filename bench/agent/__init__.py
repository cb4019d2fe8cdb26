"""Whether an agent finishes more tasks with `wrap`. docs/agent-benchmark.md has the method."""
