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
    "flows.launch": "runtime.launch",
    "flows.queries": "runtime.queries",
    "flows.request": "planning.request",
    "flows.session": "runtime.session",
    "flows.settings": "runtime.settings",
}


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


sys.meta_path.append(_Forwarder())
