"""`python -m agent_dlc.cli.reference > docs/commands.md`."""

from collections.abc import Iterator
from typing import Any

import typer

from agent_dlc.cli import SECTIONS, application, command_name

_EVERYWHERE = ("workspace", "config", "as_json")
_OPENING = """# Commands

Generated from the code by `python -m agent_dlc.cli.reference`. Every command also takes `--workspace`, `--config` and
`--json`, which [Method](method.md#every-command) explains with the exit codes.
"""


def reference() -> str:
    root: Any = typer.main.get_command(application())
    parts = [_OPENING]
    for heading, commands in SECTIONS.items():
        parts.append(f"## {heading}\n")
        for name in map(command_name, commands):
            parts += _sections(f"dlc {name}", root.commands[name])
    return "\n".join(parts)


def _sections(path: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for name, below in command.commands.items():
            yield from _sections(f"{path} {name}", below)
        return
    context = typer.Context(command)
    usage = " ".join(
        [path, *(one.metavar or one.name.upper() for one in command.params if one.param_type_name == "argument")]
    )
    records = (one.get_help_record(context) for one in command.params if one.name not in (*_EVERYWHERE, "standard"))
    named = ((flag.partition(" <")[0], " ".join(words.split())) for flag, words in filter(None, records))
    options = "".join(f"- `{flag}`: {words}\n" for flag, words in named if words)
    yield f"### `{usage}`\n\n{' '.join(command.help.split())}\n" + (options and f"\n{options}")


if __name__ == "__main__":
    print(reference(), end="")
