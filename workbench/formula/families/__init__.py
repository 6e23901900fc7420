"""The families, their kinds of outcome and their links, and a formula's outcome as each family takes it."""
