"""The Python side of tools and hooks. It decides nothing: gates, memory rules and limits are the daemon's."""
