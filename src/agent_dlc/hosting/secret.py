"""`python -m agent_dlc.hosting.secret COMMAND...` runs a command with the host's tokens, which never touch its disk."""

import os
import re
import sys

import msgspec

from agent_dlc.adapters.aws import calling, client
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.exit_codes import Exit


def variables(secret: str) -> dict[str, str]:
    """No error quotes the secret."""
    with calling(f"the secret {secret}"):
        text = client("secretsmanager").get_secret_value(SecretId=secret).get("SecretString", "")
    try:
        found = msgspec.json.decode(text, type=dict[str, str])
    except msgspec.DecodeError:
        raise InputError(f'the secret {secret} must be a JSON object of texts: {{"GITHUB_TOKEN": "..."}}') from None
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and "\0" not in value for name, value in found.items()):
        raise InputError(f"the secret {secret} has an entry that cannot be an environment variable")
    return found


if __name__ == "__main__":
    try:
        # The host's own settings win, so that a stray entry cannot move the workspace.
        os.execvpe(sys.argv[1], sys.argv[1:], variables(os.environ["DLC_SECRET"]) | dict(os.environ))
    except (InputError, ServiceError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.COULD_NOT_TELL)
