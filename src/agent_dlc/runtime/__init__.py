"""What any activity needs to run: the project, workers, locks, retries, atomic writes and exit codes."""
