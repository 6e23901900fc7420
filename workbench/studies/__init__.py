"""Study files: finding them, running them, and starting a new one."""
