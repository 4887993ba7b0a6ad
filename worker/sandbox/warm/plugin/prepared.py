"""The part of a warm parent that is easier said in Python. It is in no sys.modules; script.c runs
it once, and each child calls begin(), reveal(), and at last settle() or thaw().

The parent imports the modules that scripts commonly want, and hides them again. A child gets one
when it imports it, provided that a real import would have found the same."""

from __future__ import annotations

import _weakref
import builtins
import gc
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    STARTED_WITH: dict[str, ModuleType] = {}  # script.c sets it, to sys.modules before the above.

# Packages come before their submodules. None of these reads a variable or holds random state.
PREPARED = "collections collections.abc json math importlib typing datetime base64 string"
# With these a script can ask for work at exit.
UNSETTLING = ("atexit", "gc", "threading")
REHEARSALS = 12
FILE_TYPES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def import_prepared() -> dict[str, set[str]]:
    """Gives the names that each module asked for, which may be of no module."""
    asked: dict[str, set[str]] = {}
    plain_import = builtins.__import__

    def noting_import(
        name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0
    ) -> ModuleType:
        module = plain_import(name, scope, local, names, level)
        if level > 0:
            name = f"{scope['__package__'].rsplit('.', level - 1)[0]}.{name}".rstrip(".")
        noted = asked.setdefault((scope or {}).get("__name__", ""), set())
        noted.update([name], (f"{name}.{each}" for each in names or ()))
        return module

    vars(builtins)["__import__"] = noting_import
    for name in PREPARED.split():
        plain_import(name)
    vars(builtins)["__import__"] = plain_import
    return asked


class Shelf:
    """Takes what the interpreter did not start with out of sys.modules."""

    def __init__(self) -> None:
        asked = import_prepared()
        self.modules = dict(sys.modules)
        self.hidden = {name for name in self.modules if name not in STARTED_WITH}
        self.path = sys.path[:]
        self.finders = (sys.meta_path[:], sys.path_hooks[:])
        self.latecomers: dict[str, tuple[ModuleType, str]] = {}
        order = list(self.modules)  # In which their imports ended.
        for name in self.hidden:
            del sys.modules[name]
            package, _, leaf = name.rpartition(".")
            if not package:
                continue
            asked.setdefault(name, set()).add(package)
            if order.index(name) < order.index(package):
                asked.setdefault(package, set()).add(name)
            else:
                self.latecomers[name] = (self.modules[package], leaf)
                delattr(*self.latecomers[name])
        self.needs = {name: self.gather(name, asked) for name in self.hidden}

    def gather(self, name: str, asked: dict[str, set[str]]) -> dict[str, ModuleType]:
        found = [name]
        for each in found:
            if each in self.hidden:
                found += asked.get(each, set()).difference(found)
        return {each: module for each, module in self.modules.items() if each in found}

    def may_be_shadowed(self, names: dict[str, ModuleType]) -> bool:
        if (sys.meta_path, sys.path_hooks) != self.finders:
            return True
        if sys.path == self.path:
            return False
        if [entry for entry in sys.path if entry in self.path] != self.path:
            return True
        for entry in set(sys.path).difference(self.path):
            try:
                files = os.listdir(entry or ".")
            except OSError:
                return True  # It may lie in a zip file.
            if any(file.partition(".")[0] in names for file in files):
                return True
        return False

    def reveal(self, name: str) -> None:
        if name not in self.hidden:
            return
        missing = {}
        for each, module in self.needs[name].items():
            if each in self.hidden and each not in sys.modules:
                missing[each] = module
            elif sys.modules.get(each) is not module:
                return
        if self.may_be_shadowed(missing):
            return
        for each in self.latecomers.keys() & missing:
            setattr(*self.latecomers[each], missing[each])
        sys.modules.update(missing)
        self.hidden.difference_update(missing)
        if name == "gc":
            thaw()


def begin(command: bytes, variables: bytes) -> bytes:
    """Both are lists with a NUL between items. Gives the script's path, as Python would name it."""
    argv = command.decode(*FILE_SYSTEM_CODEC).split("\0")
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = argv
    sys.dont_write_bytecode = argv[2] == "-B"
    sys.argv = argv[3:] if sys.dont_write_bytecode else argv[2:]
    for variable in variables.split(b"\0"):
        name, sign, value = variable.partition(b"=")
        if sign:
            VARIABLES.setdefault(name, value)

    path = sys.argv[0]
    if MAKES_PATH_ABSOLUTE and path[0] != "/":
        path = f"{os.getcwd()}/{path}"
    sys.path_importer_cache[path] = None
    scope = vars(sys.modules["__main__"])
    scope.update(__file__=path, __cached__=None, __loader__=SOURCE_LOADER("__main__", path))
    return path.encode(*FILE_SYSTEM_CODEC)


def acts_when_freed(thing: Any) -> bool:
    kind = type(thing)
    if kind in FILE_TYPES:
        return not thing.closed
    if issubclass(kind, WEAK_TYPES):
        return kind is not _weakref.ref or not is_harmless(thing.__callback__)
    if issubclass(kind, type):  # The collector may not know of its instances.
        return has_finaliser(thing)
    return has_finaliser(kind)


def is_harmless(callback: Any) -> bool:
    """An abstract base class forgets the classes that it was asked about with such a callback."""
    return callback is None or (type(callback) is type(len) and callback.__name__ == "_destroy")


def has_finaliser(kind: type) -> bool:
    return any("__del__" in vars(base) for base in kind.__mro__)


def settle(exception: BaseException | None) -> int:
    """Gives the exit status if finalising would do nothing that can be seen, and else -1."""
    code = exception.code if type(exception) is SystemExit else exception
    if code is not None and (type(code) is not int or not 0 <= code <= 255):
        return -1
    if (sys.stdout, sys.stderr) != STREAMS or any(map(sys.modules.__contains__, UNSETTLING)):
        return -1
    for thing in gc.get_objects():  # The parent's are frozen, and so not among them.
        if type(thing) not in INERT_TYPES and acts_when_freed(thing):
            return -1
    sys.stdout.flush()
    sys.stderr.flush()
    return code or 0


def thaw() -> None:
    gc.unfreeze()


def rehearse() -> None:
    """The interpreter rewrites code that it has run a few times, and fills its caches. Done here,
    that spares each child the copies of those pages."""
    json = SHELF.modules["json"]
    hidden = set(SHELF.hidden)
    for _ in range(REHEARSALS):
        begin(b"python\0-Iu\0/rehearsal.py", b"NAME=value")
        reveal("json")
        json.dumps(json.load(io.StringIO('{"a": [1, 2.5, "b", null]}')))
        for name in hidden - SHELF.hidden:
            del sys.modules[name]
        SHELF.hidden.update(hidden)
        settle(None)
    del sys.path_importer_cache["/rehearsal.py"]


SHELF = Shelf()
reveal = SHELF.reveal

FILE_SYSTEM_CODEC = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())
MAKES_PATH_ABSOLUTE = sys.version_info >= (3, 9)
SOURCE_LOADER = sys.modules["_frozen_importlib_external"].SourceFileLoader
STREAMS = (sys.stdout, sys.stderr)
INERT_TYPES = frozenset((dict, list, tuple, set, frozenset, type(begin), type(len)))
WEAK_TYPES = (_weakref.ref, _weakref.ProxyType, _weakref.CallableProxyType)
VARIABLES = sys.modules["posix"].environ  # os.environ keeps its items there.

sys.path_importer_cache.pop(sys.argv[0], None)
gc.collect()
gc.freeze()  # A collection would write to every object, and so copy every page.
rehearse()
VARIABLES.clear()
gc.freeze()
