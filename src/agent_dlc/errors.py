"""The two errors that a user sees. Their messages are written for that user, and print with no traceback."""


class InputError(Exception):
    """Bad input or usage, which the user can mend. Exit code 2."""


class ServiceError(Exception):
    """An outside service failed, so we could not tell. Exit code 3."""


def refuse_newer_format(name: str, found: int, supported: int) -> None:
    """For everything stored with a format number: reading a newer format could give wrong results silently."""
    if found > supported:
        raise InputError(
            f"{name} has format {found}, from a newer release; this one reads up to {supported}. Upgrade agent-dlc"
        )
