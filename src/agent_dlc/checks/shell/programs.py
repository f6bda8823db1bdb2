"""What is known of particular programs: their options, the commands they start, and the files they read."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from agent_dlc.checks.shell.state import MANY, ONE, is_glob, known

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

SHELLS = {"bash", "sh", "zsh", "dash", "ksh", "ash", "rbash", "fish"}
STDIN = ("-", "/dev/stdin")
_GREP = """-e -f -m -A -B -C -d -D --regexp --file --max-count --after-context --before-context --context --include
    --exclude --exclude-dir --exclude-from --directories --devices --label --binary-files --group-separator"""
_RECURSIVE = ("-r", "-R", "--recursive", "--dereference-recursive")
_GREPS = ("grep", "egrep", "fgrep", "zgrep")
_SCRIPTED = {*_GREPS, "rg", "ag", "ack", "sed", "awk", "gawk", "jq", "yq"}
"""Their first operand is not a file, unless `-e` or `-f` stands in for it."""

_CONTAINERS = [
    f"{tool}{group} {verb}"
    for tool in ("docker", "podman")
    for group in ("", " container", " compose", "-compose")
    for verb in ("exec", "run")
]
_AFTER_DASHES = ("kubectl", "oc", "mise")
"""Their `exec` or `run` starts what follows `--`."""
_TAKE_A_LINE = {
    **dict.fromkeys(("su", "runuser", "script", "sg", "flock"), ("-c", "--command")),
    "nix-shell": ("--run", "--command"),
    "npx": ("-c", "--call"),
}

# For each program that runs the rest of its line, the options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "coproc", "unbuffer", "chronic"), ""),
    **dict.fromkeys(("chroot", "taskset", "chrt", "valgrind", "fakeroot", "unshare", "setarch"), ""),
    **dict.fromkeys(("caffeinate", "entr", "pixi run", "rye run", "direnv exec", "git bisect run"), ""),
    "pkexec": "--user",
    "sshpass": "-p -f -d",
    "nsenter": "-t -S -G --target",
    "git submodule foreach": "",
    "sudo": "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir",
    "doas": "-u -C",
    "env": "-u -C -S --unset --chdir --split-string",
    "exec": "-a",
    "time": "-f -o --format --output",
    "timeout": "-s -k --signal --kill-after",
    "nice": "-n --adjustment",
    "ionice": "-c -n --class --classdata",
    "stdbuf": "-i -o -e --input --output --error",
    "strace": "-e -o -p -s -u -E -P",
    "ltrace": "-e -o -p -s -u",
    "flock": "-w -E --timeout --wait",
    "xvfb-run": "-n -s -f -e --server-args",
    "watch": "-n --interval",
    "xargs": "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    "parallel": "-j -n -N -I -a -P -S --jobs --colsep",
    "ssh": "-b -c -D -E -e -F -i -J -L -l -m -o -p -R -S -W",
    **dict.fromkeys(("npx", "uvx", "uv tool run"), "-p --package --from --with --python"),
    **dict.fromkeys(("poetry run", "pipenv run", "pipx run", "pdm run", "hatch run", "bundle exec"), ""),
    **dict.fromkeys(("npm exec", "pnpm exec", "yarn exec"), ""),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), "-n -p --name --prefix --cwd"),
    "uv run": "-p --python --with --extra --group --project --directory --package --env-file",
    **dict.fromkeys(
        _CONTAINERS,
        "-e -u -w -v -p -m --env --user --workdir --env-file --volume --name --network --mount --platform --entrypoint",
    ),
}
_SKIPS_ONE = {"timeout", "chroot", "taskset", "chrt", "flock", "setarch", "ssh", "direnv exec", *_CONTAINERS}
_SUBCOMMANDS = {part for name in _WRAPPERS for part in (name, name.rpartition(" ")[0])}
VALUED = {
    **_WRAPPERS,
    **dict.fromkeys(_GREPS, _GREP),
    **dict.fromkeys(SHELLS, "-o -O --rcfile --init-file"),
    **dict.fromkeys(("awk", "gawk"), "-F -v -f"),
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    **dict.fromkeys(("su", "runuser", "script"), "-c -s -g -u --command"),
    **dict.fromkeys(("cp", "mv", "ln"), "-t"),
    "rg": f"""{_GREP} -g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --color --colors --sort
        --max-columns --context-separator --encoding --engine --threads""",
    "sed": "-e -f --expression --file",
    "cut": "-d -f -c -b",
    "sort": "-k -t -o -S",
    "git": "-C -c --git-dir --work-tree --namespace",
    "uv": "--project --directory",
    "docker": "-H -c --host --context",
    **dict.fromkeys(("docker compose", "docker-compose", "podman compose"), "-f -p --file --project-name --profile"),
    "python": "-m -c -W -X",
    "install": "-m -o -g -t",
    "curl": "-o --output",
    "wget": "-O --output-document",
}


def _lines_in_options(program: str, args: Sequence[str]) -> Iterator[str]:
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


def _line_in_git_setting(name: str, value: str) -> Iterator[str]:
    """The command line of an alias, a pager, an editor or the like."""
    if name.lower().startswith(("alias.", "credential.")) and value.startswith("!"):
        yield value[1:]
    elif name.lower().startswith("alias."):
        yield f"git {value}"
    elif _GIT_COMMANDS.fullmatch(name):
        yield value


class Parsed(NamedTuple):
    options: dict[str, str]
    operands: list[str]

    def value(self, *names: str) -> str | None:
        return next((self.options[name] for name in names if name in self.options), None)


class Started(NamedTuple):
    """A command that a wrapper starts: its words, or a line for a shell."""

    command: list[str] | str
    fed: bool = False
    guessed: bool = False
    """It may be no command at all: an option that we do not know may take it as a value."""
    maybe: bool = False
    """The program runs it only if it has a use for it."""


def name_of(word: str) -> str:
    return posixpath.basename(word).removesuffix(".exe")


def split(program: str, args: Sequence[str], ordered: bool = False) -> Parsed:
    """As getopt would. If `ordered`, options end at the first operand."""
    valued = VALUED.get(program, "").split()
    parsed, rest = Parsed({}, []), iter(args)
    for arg in rest:
        if arg == "--":
            parsed.operands.extend(rest)
        elif arg.startswith("--"):
            name, equals, value = arg.partition("=")
            if program in _GREPS and name not in valued and name != "--binary":  # It accepts abbreviations.
                name = next((full for full in (*valued, *_RECURSIVE) if full.startswith(name)), name)
            parsed.options[name] = next(rest, "") if name in valued and not equals else value
        elif arg.startswith("-") and arg != "-":
            for at, letter in enumerate(arg[1:], 2):
                if f"-{letter}" in valued:
                    parsed.options[f"-{letter}"] = arg[at:] or next(rest, "")
                    break
                parsed.options[f"-{letter}"] = ""
        else:
            parsed.operands.extend([arg, *rest] if ordered else [arg])
    return parsed


def files_named(program: str, args: Sequence[str]) -> list[str]:
    if program in ("echo", "printf", "tr"):
        return []
    parsed = split(program, args)
    if program in _SCRIPTED and parsed.value("-e", "-f", "--regexp", "--file", "--expression") is None:
        first = "".join(parsed.operands[:1])
        return [MANY] * (MANY in first or first.startswith("*")) + parsed.operands[1:]
    return parsed.operands


def searches_folders(program: str, args: Sequence[str]) -> bool:
    parsed = split(program, args)
    if program in _GREPS:
        return parsed.value(*_RECURSIVE) is not None or (parsed.value("-d", "--directories") or "").startswith("rec")
    return program == "rg" and "--files" in parsed.options


def started_by(argv: Sequence[str]) -> Iterator[Started]:
    name, args = name_of(argv[0]), argv[1:]
    name = "timeout" if name == "gtimeout" else name
    while (operands := split(name, args, ordered=True).operands) and f"{name} {operands[0]}" in _SUBCOMMANDS:
        name, args = f"{name} {operands[0]}", operands[1:]
    yield from (Started(line, maybe=True) for line in _lines_in_options(name, args))
    if name == "git" or name.startswith("git "):
        yield from _started_by_git(argv[1:])
    if name in ("find", "fd", "fdfind"):
        actions = "-exec -execdir -ok -okdir" if name == "find" else "-x -X --exec --exec-batch"
        yield from _executed(args, actions.split())
    elif re.fullmatch(r"python[\d.]*", name):
        for at, arg in enumerate(args[:8]):
            if arg.startswith("-m") and not split("python", args[:at]).operands and "-c" not in args[:at]:
                yield Started([*filter(None, [arg[2:]]), *args[at + 1 :]])
                break
    elif name in _TAKE_A_LINE and (name not in _WRAPPERS or not set(args[:2]).isdisjoint(_TAKE_A_LINE[name])):
        yield _given_a_line(name, args)
    elif name in _AFTER_DASHES and "--" in args and not {"exec", "run", "x"}.isdisjoint(args):
        yield Started(list(args[args.index("--") + 1 :]))
    elif name in _WRAPPERS:
        yield from _wrapped(name, args)
        yield from _guessed(name, args)
    else:
        yield from _handed_on(name, args)


def _started_by_git(args: Sequence[str]) -> Iterator[Started]:
    operands = split("git", args, ordered=True).operands
    for option, setting in pairwise(args[: len(args) - len(operands)]):
        name, _, value = setting.partition("=")
        if option == "-c":
            yield from (Started(line, maybe=True) for line in _line_in_git_setting(name, value))
    if operands[:1] == ["config"]:  # Whether a later command uses the setting is unknown.
        for name, value in pairwise(operands):
            yield from (Started(line, guessed=True) for line in _line_in_git_setting(name, value))
    elif operands[:1] == ["for-each-repo"]:
        yield Started(["git", *split("", operands[1:], ordered=True).operands], maybe=True)
    elif operands:
        yield from (Started(line, maybe=True) for line in _lines_in_options(f"git {operands[0]}", operands[1:]))


def _handed_on(name: str, args: Sequence[str]) -> Iterator[Started]:
    """Programs that pass a line to a shell, from their input or from some operand."""
    if name in ("at", "batch"):
        yield Started(["sh"])
    elif name in ("tmux", "screen", "hyperfine", "watchexec"):
        yield from (Started(operand, guessed=True) for operand in split(name, args).operands)


def _given_a_line(name: str, args: Sequence[str]) -> Started:
    line = next((line for option, line in pairwise(args) if option in _TAKE_A_LINE[name]), None)
    if line := line or split("su", args).value("-c", "--command"):
        return Started(line)
    if "--" in args:
        return Started(list(args[args.index("--") + 1 :]))
    parsed = split("su", args, ordered=True)
    return Started(parsed.operands if "-u" in parsed.options else ["sh"])


def _guessed(name: str, args: Sequence[str]) -> Iterator[Started]:
    """What the wrapper starts if a long option that we do not know takes the next word as its value."""
    while operands := split(name, args, ordered=True).operands:
        options = args[: len(args) - len(operands)]
        if not options or not re.fullmatch(r"--[\w-]+", options[-1]):
            return
        args = operands[1:]
        for started in _wrapped(name, args):
            if started.command and known(started.command[0]) and not is_glob(started.command[0]):
                yield started._replace(guessed=True)


def _wrapped(name: str, args: Sequence[str]) -> Iterator[Started]:
    parsed = split(name, args, ordered=True)
    words = parsed.operands[name in _SKIPS_ONE :]
    if name == "ssh" or words[:1] == ["--"]:  # Options may follow the host.
        words = split(name, words, ordered=True).operands
    if entrypoint := parsed.value("--entrypoint"):
        words = [entrypoint, *words]
    while name in ("env", "sudo", "time") and words and re.match(r"\w+=|-$", words[0]):
        words = words[1:]
    if parsed.value(*{"command": ("-v", "-V"), "sudo": ("-l", "--list")}.get(name, ())) is not None:
        return
    if name == "env" and (line := parsed.value("-S", "--split-string")):
        yield Started(" ".join([line, *words]))
    elif name == "xargs":
        slot = parsed.value("-I", "-i", "--replace")
        filled = [*words, MANY] if slot is None else [word.replace(slot or "{}", ONE) for word in words]
        yield Started(filled if words else [], fed=True)
    elif name == "parallel":
        yield Started(" ".join(words).partition(":::")[0].replace("{}", "$_").strip() or ONE, fed=True)
    elif name in ("watch", "ssh", "git submodule foreach"):
        yield Started(" ".join(words) or ["sh"])
    else:
        yield Started(words or (["sh"] if name == "sudo" and parsed.value("-s", "-i") is not None else []))


def _executed(args: Sequence[str], actions: list[str]) -> Iterator[Started]:
    rest = iter(args)
    for arg in rest:
        if arg in actions:
            words: list[str] = []
            for word in rest:
                if word == ";" or (word == "+" and words[-1:] == [ONE]):
                    break
                words.append(word.replace("{}", ONE))
            yield Started(words, fed=True)
