"""Commands, settings and deployments as facts, a line each. Today's must include the release's."""

import json
from importlib import import_module

import typer
import yaml

from cli.main import app
from flows.settings import Settings
from tests.support.maps import CHECKOUT


def facts():
    return [*_command(typer.main.get_command(app), "ingest"), *_settings(), *_deployments()]


def _command(command, words):
    yield f"{words}: needs {[each.name for each in command.params if each.required]}"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, each in enumerate(arguments, 1):
        yield f"{words}: argument {position} takes {'many' if each.nargs < 0 else each.nargs}"
    for each in command.params:
        if each not in arguments:
            kind = "a switch" if each.is_flag else "repeatable" if each.multiple else "a value"
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{words} {flag}: {kind}, by default {each.default}"
            for choice in each.metavar.split("|") if "|" in (each.metavar or "") else ():
                yield f"{words} {each.opts[0]}: takes {choice}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(inner, f"{words} {name}")


def _settings():
    yield from _schema("setting", Settings.model_json_schema())


def _deployments():
    for each in yaml.safe_load((CHECKOUT / "prefect.yaml").read_text())["deployments"]:
        module, _, name = each["entrypoint"].rpartition(".")
        flow = getattr(import_module(module), name)
        yield f"deployment {each['name']}: runs the flow {flow.name}"
        yield from _schema(f"deployment {each['name']}", flow.parameters.model_dump_for_openapi())


def _schema(subject, schema):
    yield f"{subject}: needs {schema.get('required', [])}"
    for name, field in schema["properties"].items():
        yield f"{subject} {name}: by default {json.dumps(field.get('default'))}"
        for form in field.get("anyOf", [field]):
            for value in form.get("enum") or [form.get("type", "anything")]:
                yield f"{subject} {name}: takes {value}"
