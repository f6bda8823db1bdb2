"""What talks to the outside: agents, judges, sources, trackers, notifiers and object storage."""
