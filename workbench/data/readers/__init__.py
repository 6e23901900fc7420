"""This package has one reader for each kind of file. Each returns a `RawTable`, and `files` chooses among them."""
