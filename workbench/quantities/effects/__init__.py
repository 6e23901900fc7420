"""The effects that --effect names."""
