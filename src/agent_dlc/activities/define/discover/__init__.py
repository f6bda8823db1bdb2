"""From traces alone: a profile, the rules that the agent keeps, and their exceptions."""
