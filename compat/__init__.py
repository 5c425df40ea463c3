"""Keeps the released names working. Nothing in the product itself uses this package.

The table below forwards each module that has moved. The modules beside it are thin adapters
for the signatures that the product no longer has.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "ctmap.regular": "compat.regular",
    "ctmap.tree.build": "compat.tree",
    "ctmap.tree.items": "compat.tree",
    "db.floor": "db.load_benchmark",
    "db.state": "compat.state",
    "flows.launch": "compat.session",
    "flows.maintenance": "compat.session",
    "flows.queries": "answers.inventory",
    "flows.request": "runtime.request",
    "flows.run": "compat.session",
    "flows.session": "compat.session",
    "flows.settings": "runtime.settings",
}
MOVED_NAMES = {"flows.deployments.serving.run_in": "compat.session"}


def moved_name(module: str, name: str) -> object:
    """For the `__getattr__` of a module that has lost a name."""
    if f"{module}.{name}" not in MOVED_NAMES:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(import_module(MOVED_NAMES[f"{module}.{name}"]), name)


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


sys.meta_path.append(_Forwarder())
