"""What of a run may be passed on."""
