"""A `pm.Model` to a `CompiledModel`."""
