"""Each activity's results as a report for people. `agent_dlc.render` prints a report or turns it into Markdown."""
