"""A run's frozen, typed records, the rules that read them, and the folder in which they are saved."""
