"""Evidence that an LLM agent is ready to ship, and warning when production drifts.

The names in `__all__` are the public Python API, which docs/python.md describes. Each is imported on first use, so
that `import agent_dlc` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_dlc.api.build import BuildResult, build
    from agent_dlc.api.define import DefineResult, define
    from agent_dlc.api.evaluate import EvaluateResult, evaluate
    from agent_dlc.api.feedback import FeedbackResult, feedback
    from agent_dlc.api.observe import ObserveResult, observe
    from agent_dlc.api.release import ReleaseResult, release
    from agent_dlc.api.results import Verdict, Verdicts
    from agent_dlc.api.scoring import Standard, assert_meets, load_standard, read_sessions, score
    from agent_dlc.checks.guard import Guard, GuardAnswer
    from agent_dlc.errors import InputError, ServiceError
    from agent_dlc.traces import Session, Step, Unreadable

__all__ = [
    "BuildResult",
    "DefineResult",
    "EvaluateResult",
    "FeedbackResult",
    "Guard",
    "GuardAnswer",
    "InputError",
    "ObserveResult",
    "ReleaseResult",
    "ServiceError",
    "Session",
    "Standard",
    "Step",
    "Unreadable",
    "Verdict",
    "Verdicts",
    "assert_meets",
    "build",
    "define",
    "evaluate",
    "feedback",
    "load_standard",
    "observe",
    "read_sessions",
    "release",
    "score",
]

_NAMES_BY_MODULE = {
    "api.build": ("BuildResult", "build"),
    "api.define": ("DefineResult", "define"),
    "api.evaluate": ("EvaluateResult", "evaluate"),
    "api.feedback": ("FeedbackResult", "feedback"),
    "api.observe": ("ObserveResult", "observe"),
    "api.release": ("ReleaseResult", "release"),
    "api.results": ("Verdict", "Verdicts"),
    "api.scoring": ("Standard", "assert_meets", "load_standard", "read_sessions", "score"),
    "checks.guard": ("Guard", "GuardAnswer"),
    "errors": ("InputError", "ServiceError"),
    "traces": ("Session", "Step", "Unreadable"),
}

if not TYPE_CHECKING:  # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
