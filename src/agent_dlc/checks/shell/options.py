"""Options and settings whose value is a command line that the program runs, such as `git rebase -x`."""

import re
from collections.abc import Iterator, Sequence

_FILTERS = " ".join(f"--{part}-filter" for part in ("env", "tree", "index", "parent", "msg", "commit", "tag-name"))
LINE_OPTIONS = {
    "git rebase": "-x --exec",
    "git difftool": "-x --extcmd",
    "git filter-branch": f"--setup {_FILTERS}",
    "git clone": "-u --upload-pack",
    **dict.fromkeys(("git fetch", "git pull", "git ls-remote"), "--upload-pack"),
    **dict.fromkeys(("git push", "git archive"), "--receive-pack --exec"),
    "git send-email": "--to-cmd --cc-cmd --header-cmd --sendmail-cmd",
    "tar": "-I -F --to-command --use-compress-program --info-script --rsh-command",
    "rsync": "-e --rsh --rsync-path",
    "rg": "--pre",
    "sort": "--compress-program",
    "split": "--filter",
    "zip": "--unzip-command",
    "man": "-P --pager",
    "nodemon": "-x --exec",
    "npm exec": "-c --call",
}
_GIT_COMMANDS = re.compile(
    r"core\.(pager|editor|sshcommand|fsmonitor|askpass)|sequence\.editor|diff\.external|pager\..+"
    r"|(diff|merge|filter|difftool|mergetool)\..+\.(command|textconv|driver|clean|smudge|process|cmd)",
    re.IGNORECASE,
)
_SETTING = {
    "tar": re.compile(r"(?:--checkpoint-action=)?exec=(.+)", re.DOTALL),
    **dict.fromkeys(("ssh", "scp", "sftp"), re.compile(r"(?is)(?:-o)?(?:proxy|local|remote)command[= ](.+)")),
    "git grep": re.compile(r"(?:-O|--open-files-in-pager=)(.+)", re.DOTALL),
}


def lines_in_options(program: str, args: Sequence[str]) -> Iterator[str]:
    """Every one counts: an option may be given several times, joined to its value, or cut short."""
    options = LINE_OPTIONS.get(program, "").split()
    letters = "".join(option[1] for option in options if len(option) == 2)
    for arg, following in zip(args, (*args[1:], ""), strict=False):
        name, equals, value = arg.partition("=")
        if arg == "--":
            return
        if program in _SETTING and (setting := _SETTING[program].fullmatch(arg)):
            yield setting[1]
        elif name.startswith("--") and len(name) > 3 and any(option.startswith(name) for option in options):
            yield value if equals else following
        elif letters and (short := re.fullmatch(rf"-[a-z]*?[{letters}](.*)", arg, re.DOTALL)):
            yield short[1] or following


def line_in_git_setting(name: str, value: str) -> Iterator[str]:
    """The command line of an alias, a pager, an editor or the like."""
    if name.lower().startswith(("alias.", "credential.")) and value.startswith("!"):
        yield value[1:]
    elif name.lower().startswith("alias."):
        yield f"git {value}"
    elif _GIT_COMMANDS.fullmatch(name):
        yield value
