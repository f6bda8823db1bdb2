"""agent-dlc's pytest plug-in. pytest loads it on every run, so it imports `agent_dlc` only when `--dlc` is given."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dlc", "agent-dlc")
    group.addoption("--dlc", metavar="STANDARD", action="append", help="Make a test of each example. Repeatable.")
    group.addoption("--dlc-config", metavar="FILE", help="The settings that name the agent. Default: dlc.yaml")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("dlc"):
        from agent_dlc.api.pytest_examples import ExampleTests

        config.addinivalue_line("markers", "dlc: a test that --dlc made of an example")
        config.pluginmanager.register(ExampleTests(), "dlc-examples")
