import re

import pytest

from tests.support.maps import Map


@pytest.fixture
def program(tmp_path):
    return Map("mysql://nobody@/none?unix_socket=/nonexistent", tmp_path)


def test_help_imports_nothing_heavy(program):
    done = program.cli("run", "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.M))
    assert "typer" in imported
    assert not imported & {"prefect", "sqlalchemy", "numpy", "pymysql"}


def test_version(program):
    assert re.fullmatch(r"ct-ingest \d+\.\d+\.\d+(\.dev\d+)?\n", program.cli("--version").stdout)


def test_shell_completion(program):
    words = {"_INGEST_COMPLETE": "complete_bash", "COMP_WORDS": "ingest ve", "COMP_CWORD": "1"}
    assert program.cli(**words).stdout.split() == ["verify"]
    words |= {"COMP_WORDS": "ingest run --engine m", "COMP_CWORD": "3"}
    assert program.cli(**words).stdout.split() == ["myisam"]


@pytest.mark.parametrize("command", ["", "run", "storage", "storage apply"])
def test_help_shows_switches_without_a_value(program, command):
    text = program.cli(*command.split(), "-h").stdout
    assert "--help" in text
    assert "<bool>" not in text


def test_unreachable_database_is_refused_with_one_json_object(program):
    assert "Check that it runs" in program.cli("smt", "--json", status=2).json["error"]
