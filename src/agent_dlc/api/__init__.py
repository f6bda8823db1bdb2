"""The public Python API, which the six activities' commands call too. Users import its names from `agent_dlc`.

Each activity has its own module, so that a command imports only what it runs.
"""
