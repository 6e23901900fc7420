from workbench.common import errors

DEBUG = errors.DEBUG  # FORWARD
Faults = errors.Faults  # FORWARD
apology = errors.apology  # FORWARD
first_line = errors.first_line  # FORWARD
