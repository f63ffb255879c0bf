"""Selects cases from the command line and prints the table of ratios."""

import re
from typing import Any

import pytest

from bench.harness import Case, all_cases
from bench.report import ratio_table

_MEASUREMENTS: dict[str, dict[str, Any]] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--case", default="", help="run the cases whose 'module: name' matches")
    parser.addoption("--no-peers", action="store_true", help="run our side of each case only")


def _selected(config: pytest.Config) -> list[Case]:
    pattern = re.compile(config.getoption("--case"), re.IGNORECASE)
    groups = all_cases().items()
    return [
        case for name, cases in groups for case in cases if pattern.search(f"{name}: {case.name}")
    ]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    sides = 1 if metafunc.config.getoption("--no-peers") else None
    cases = _selected(metafunc.config)
    jobs = {job.id: job for case in cases for job in (case.ours, *case.peers)[:sides]}
    metafunc.parametrize("job", jobs.values(), ids=list(jobs))


@pytest.fixture
def measurements() -> dict[str, dict[str, Any]]:
    return _MEASUREMENTS


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _MEASUREMENTS:
        terminalreporter.section("ratios")
        terminalreporter.line(ratio_table(_selected(config), _MEASUREMENTS))
