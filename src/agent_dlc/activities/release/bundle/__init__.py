"""Evidence bundles: a decision with all its evidence, in a folder that can be verified anywhere.

`layout` defines the files, `export` writes them, `verify` checks them, and `baseline` compares a candidate with one.
"""

from agent_dlc.activities.release.bundle.export import export_bundle
from agent_dlc.activities.release.bundle.verify import Verification, verify

__all__ = ["Verification", "export_bundle", "verify"]
