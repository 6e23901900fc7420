"""The frozen, typed records that a run saves."""
