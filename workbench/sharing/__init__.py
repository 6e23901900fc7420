"""The removal of private labels and folders from whatever of a run may be passed on."""
