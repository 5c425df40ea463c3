import re

import pytest

from tests.support.maps import Map


@pytest.fixture
def program(tmp_path):
    return Map("mysql://nobody@/none?unix_socket=/nonexistent", tmp_path)


def imports_of(map_, *arguments, status=0):
    said = map_.cli(*arguments, status=status, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = set(re.findall(r"\| +([\w.]+)$", said, re.M))
    assert "typer" in imported
    return imported


def test_help_imports_nothing_heavy(program):
    assert not imports_of(program, "--help") & {"prefect", "sqlalchemy", "numpy", "pymysql"}


@pytest.mark.parametrize("command", ["status", "smt"])
def test_command_imports_neither_prefect_nor_other_commands(program, command):
    imported = imports_of(program, command, status=2)
    assert "pymysql" in imported
    assert not imported & {"prefect", "httpx", "cli.storage_options"}


def test_mistyped_command_gets_a_suggestion(program):
    assert "'status'" in program.cli("stauts", status=2).stderr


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
