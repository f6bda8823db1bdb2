"""What any activity needs to run: the project, workers, locks, atomic writes, durations and exit codes."""
