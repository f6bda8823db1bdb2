"""Evidence bundles: a decision with all that it rests on, in a folder that can be checked anywhere."""

from agent_dlc.activities.release.bundle.export import export_bundle
from agent_dlc.activities.release.bundle.verify import Verification, verify

__all__ = ["Verification", "export_bundle", "verify"]
