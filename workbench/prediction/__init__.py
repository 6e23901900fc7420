"""A saved fit applied to new rows."""
