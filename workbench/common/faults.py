from workbench.common import errors

DEBUG = errors.DEBUG_VARIABLE  # FORWARD
Faults = errors.Faults  # FORWARD
apology = errors.fault_message  # FORWARD
first_line = errors.first_line  # FORWARD
