"""What surrounds the work of a job or command: logs, locks, locations and versions."""
