"""What makes another agent version."""

import json
from pathlib import Path

import pytest

from agent_dlc.runtime.hashing import content_hash, file_hash

PYTHON = {"python": "agent:answer"}
BY_NAME = "from importlib import import_module\n"


@pytest.fixture
def version(dlc):
    def build():
        ran = dlc("build", "--json")
        assert ran.code == 0, ran.err
        return ran.json["version"]

    return build


def project(agent, files, **more):
    for name, text in {"dlc.yaml": json.dumps({"agent": agent, **more}), "unused.py": "", **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def edit(name):
    Path(name).write_text(Path(name).read_text() + "\nLIMIT = 900\n")


IMPORTS = {
    "plain": (PYTHON, {"agent.py": "import rules"}, "rules.py"),
    "through another": (PYTHON, {"agent.py": "import tools", "tools.py": "import agent, rules"}, "rules.py"),
    "in a function": (PYTHON, {"agent.py": "def answer(text, context):\n    from rules import LIMIT"}, "rules.py"),
    "from a package": (PYTHON, {"agent.py": "from shop import rules"}, "shop/rules.py"),
    "its package": ({"python": "shop.agent:answer"}, {"shop/agent.py": ""}, "shop/__init__.py"),
    "relative": ({"python": "shop.a.agent:answer"}, {"shop/a/agent.py": "from ..rules import X"}, "shop/rules.py"),
    "star": (PYTHON, {"agent.py": "from shop import *", "shop/__init__.py": "__all__ = ['rules']"}, "shop/rules.py"),
    "by name": (PYTHON, {"agent.py": BY_NAME + "for name in ['rules']: import_module(name)"}, "rules.py"),
    "by a computed name": (PYTHON, {"agent.py": BY_NAME + "import_module(f'shop.{name}')"}, "shop/rules.py"),
    "by a sum": (PYTHON, {"agent.py": BY_NAME + "import_module('shop.' + name)"}, "shop/rules.py"),
    "by a relative name": (PYTHON, {"agent.py": BY_NAME + "import_module('.rules', 'shop')"}, "shop/rules.py"),
    "by its file": (PYTHON, {"agent.py": "import runpy\nrunpy.run_path(HERE / 'lib' / 'rules.py')"}, "lib/rules.py"),
    "added path": (PYTHON, {"agent.py": "import sys\nsys.path.append(HERE / 'lib')\nimport rules"}, "lib/rules.py"),
    "script": ({"command": ["python", "bin/agent.py"]}, {"bin/agent.py": "import rules"}, "bin/rules.py"),
    "executable": ({"command": ["./agent"]}, {"agent": "#!/usr/bin/env python3\nimport rules"}, "rules.py"),
    "-m": ({"command": ["python", "-m", "shop"]}, {"shop/__main__.py": "from . import rules"}, "shop/rules.py"),
    "-m in src": ({"command": ["uv", "run", "-m", "shop.rules"]}, {}, "src/shop/rules.py"),
    "-c": ({"command": ["python", "-c", "import rules"]}, {}, "rules.py"),
    "wrapper": ({"command": ["sh", "run.sh"]}, {"run.sh": "python agent.py", "agent.py": "import rules"}, "rules.py"),
}


@pytest.mark.parametrize(("agent", "files", "imported"), IMPORTS.values(), ids=IMPORTS)
def test_an_edit_to_an_imported_module_changes_the_agent(version, agent, files, imported):
    project(agent, {imported: "", **files})
    before = version()
    edit("unused.py")
    assert version() == before
    edit(imported)
    assert version() != before


def test_the_imports_of_a_listed_part_count(version):
    project(
        PYTHON, {"agent.py": "", "tools.py": "import rules", "rules.py": ""}, parts={"tools": {"files": "tools.py"}}
    )
    before = version()
    edit("rules.py")
    assert version() != before


def test_an_agent_that_imports_only_libraries_is_its_own_file(version):
    library = ".venv/lib/site-packages"
    source = f"import sys, json, yaml, agent_dlc\nsys.path.append('{library}')\nimport vendor"
    project(
        {"python": "shop.agent:answer"}, {"shop/agent.py": source, "shop/__init__.py": "", f"{library}/vendor.py": ""}
    )
    code = {"files": {"shop/agent.py": file_hash(Path("shop/agent.py"))}, "settings": {"agent": "shop.agent:answer"}}
    assert version() == content_hash({"code": code})


def test_a_module_that_does_not_parse_still_counts(version):
    project(PYTHON, {"agent.py": "import rules", "rules.py": "def ("})
    before = version()
    edit("rules.py")
    assert version() != before


def test_a_remote_agent_changes_with_its_stated_version(version):
    found = set()
    for stated in ("", "version: 2", "version: 2026-12-29", "version: '1.1'", "version: '1.10'", "version: a1b2c3"):
        Path("dlc.yaml").write_text(f"agent:\n  http: {{url: 'http://127.0.0.1:9/'}}\n  {stated}\n")
        found.add(version())
    assert len(found) == 6


def test_a_version_that_yaml_would_shorten_is_refused(dlc):
    Path("dlc.yaml").write_text("agent: {command: [agent], version: 1.10}")
    assert "put the version in quotes" in dlc("build").err
