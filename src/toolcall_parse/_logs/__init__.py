"""Logs of replies: reading them as people have them, writing the proxy's, and adding them up."""
