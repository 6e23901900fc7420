from workbench.fitting.derived import derive as _moved

with_pending_names = _moved.with_pending_names  # FORWARD
