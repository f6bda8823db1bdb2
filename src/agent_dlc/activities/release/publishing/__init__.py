"""Publishing: a release goes through the object store to a host, and its stops and cases come back.

`publish` uploads a release, `pull` installs it on a host, and `sync` sends stops and cases back. `layout` says where
everything is stored, and `routing` keeps the manifest that the router reads.
"""
