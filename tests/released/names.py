"""Functions and classes as lines, such as `db.keys:empty(db, table)` and `db.state:Wave.number`.

They are looked up at run time, so a name may be served from wherever it has moved.
"""

import ast
import dis
import inspect
from importlib import import_module
from inspect import Parameter

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_REST = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_FOREIGN = {"builtins", "typing", "pydantic", "abc", "enum"}


def lines_of(module, name):
    value = getattr(import_module(module), name)
    yield f"{module}:{name}{_signature_text(value)}"
    if inspect.isclass(value):
        for member in sorted(_members(value)):
            method = getattr(value, member, None)
            call = _signature_text(method) if callable(method) else ""
            yield f"{module}:{name}.{member}{call}"
        for base in value.__mro__[1:]:
            if issubclass(base, Exception):
                yield f"{module}:{name} is {base.__module__}:{base.__name__}"


def breach_of(line):
    """What a program that relies on the line would now run into, or None."""
    try:
        if " is " in line:
            return None if issubclass(*map(_find, line.split(" is "))) else "it is no longer"
        path, _, parameters = line.partition("(")
        if parameters:
            return _difference(_parse(f"({parameters}"), _signature(_find(path)))
        owner, _, member = path.rpartition(".")
        if ":" not in owner:
            return None if _find(path) else "it is gone"
        return None if member in _members(_find(owner), inherited=True) else "it is gone"
    except (ImportError, AttributeError) as error:
        return str(error)


def _find(path):
    module, _, names = path.partition(":")
    value = import_module(module)
    for name in names.split("."):
        value = getattr(value, name)
    return value


def _members(class_, inherited=False):
    """Public methods, fields, and the attributes that the constructor sets."""
    found = set(dir(class_)) if inherited else set()
    for each in class_.__mro__:
        if each.__module__.partition(".")[0] not in _FOREIGN:
            found |= {*vars(each), *inspect.get_annotations(each)}
            if inspect.isfunction(constructor := vars(each).get("__init__")):
                steps = dis.get_instructions(constructor)
                found |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    protocols = {"__enter__", "__exit__", "__call__", "__len__", "__iter__", "__bool__"}
    return {name for name in found if name in protocols or not name.startswith(("_", "model_"))}


def _signature(value):
    """A default that is no literal becomes `...`, as does a format's version, which may rise."""

    def plain(parameter):
        default = parameter.default
        if default is not Parameter.empty and (
            parameter.name == "version" or not _is_literal(default)
        ):
            default = ...
        return parameter.replace(default=default, annotation=Parameter.empty)

    found = inspect.signature(getattr(value, "fn", value))  # a Prefect flow holds its function
    return inspect.Signature([plain(each) for each in found.parameters.values()])


def _is_literal(value):
    try:
        return ast.literal_eval(repr(value)) == value
    except (ValueError, SyntaxError):
        return False


def _signature_text(value):
    try:
        return str(_signature(value)).replace("=Ellipsis", "=...")
    except ValueError:  # an exception with the built-in constructor
        return ""


def _parse(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def _difference(old, new):
    """Why some call that fits `old` fails with `new`, or means something else."""
    positions = [each for each in new.parameters.values() if each.kind in _BY_POSITION]
    kinds, matched = {each.kind for each in new.parameters.values()}, set()
    for position, was in enumerate(old.parameters.values()):
        if was.kind in _REST:
            if was.kind not in kinds:
                return f"{was} is gone"
            continue
        now = new.parameters.get(was.name)
        if was.kind in _BY_POSITION:
            if position >= len(positions):
                return f"{was.name} is not taken by position"
            now = positions[position]
        if was.kind in _BY_NAME and not (now and now.name == was.name and now.kind in _BY_NAME):
            return f"{was.name} is gone or has moved"
        if was.default is not Parameter.empty and (
            now.default is Parameter.empty or was.default not in (..., now.default)
        ):
            return f"{was} is now {now}"
        matched.add(now.name)
    for now in new.parameters.values():
        if now.name not in matched and now.default is Parameter.empty and now.kind not in _REST:
            return f"{now.name} is new and has no default"
    return None
