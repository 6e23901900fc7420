"""The quantities that are asked of a model beyond its parameters: those of --effect and --derive, and the ICC."""
