"""A run's folder on disk.

run_folder        Saves and opens one. The other modules serve it.
ownership         Names a run's files, and tells them from others of those names.
swap              Changes several files as one.
netcdf            Writes the draws.
validation_pages  Reads the scores that validation pages carry.
redaction         Takes folders and addresses out of the saved command.
"""
