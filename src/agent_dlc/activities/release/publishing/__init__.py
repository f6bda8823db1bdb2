"""Publishing: a release goes through the storage to a host, and its stops and cases come back."""
