"""Sizes past which input is refused. `DLC_LIMIT_<NAME>` in the environment changes one."""

import os
from dataclasses import dataclass
from functools import cached_property

from agent_dlc.errors import InputError


@dataclass(frozen=True)
class Limit:
    name: str
    default: int
    unit: str

    @cached_property
    def variable(self) -> str:
        return f"DLC_LIMIT_{self.name.upper()}"

    @property
    def value(self) -> int:
        setting = os.environ.get(self.variable, str(self.default))
        if not setting.isdecimal():
            raise InputError(f"{self.variable} must be a whole number, not {setting!r}")
        return int(setting)

    @property
    def refusal(self) -> str:
        return f"past the limit of {self.value:,} {self.unit} (set {self.variable} to change it)"


RECORD_BYTES = Limit("record_bytes", 16 * 2**20, "bytes in one record")
SESSION_STEPS = Limit("session_steps", 50_000, "steps in one session")
NESTING = Limit("nesting", 200, "levels of nesting")
STANDARD_BYTES = Limit("standard_bytes", 5 * 2**20, "bytes in one file of a standard")
CHECK_SECONDS = Limit("check_seconds", 10, "seconds for one call of a Python check")
CHECK_BYTES = Limit("check_bytes", 2**30, "bytes of memory for a Python check")
OBJECT_BYTES = Limit("object_bytes", 4 * 2**30, "bytes in one inflated object")
