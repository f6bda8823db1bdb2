"""An example plug-in package for agent-dlc: a check, a format, a source and a tracker."""
