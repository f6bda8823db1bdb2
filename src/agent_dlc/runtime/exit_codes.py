"""How an activity came out, as the exit code that scripts rely on."""

from enum import IntEnum


class Exit(IntEnum):
    MET = 0
    NOT_MET = 1
    BAD_INPUT = 2
    COULD_NOT_TELL = 3
    PARTIAL = 4
