"""The five ways a call's body is written. Each grammar reads, mends and renders."""
