"""The frozen, typed records that a run saves. A field's name is a key in a file, and so is never changed."""
