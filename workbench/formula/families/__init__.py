"""The families, their links, and a formula's outcome as each takes it."""
