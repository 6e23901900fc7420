"""The records of the effects that --effect names. `fitting.derived` defines the averages that they compare."""
