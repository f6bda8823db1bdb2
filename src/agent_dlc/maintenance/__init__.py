"""Looking after a workspace: backup, restore, prune and export."""
