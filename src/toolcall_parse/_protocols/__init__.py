"""The wire shapes of replies, read into the neutral one."""
