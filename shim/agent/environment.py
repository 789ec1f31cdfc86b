"""Tells installed code from the user's."""

from __future__ import annotations

import sys

from . import bridge
from .hooks import encode

_libraries: tuple[str, ...] = ()


def is_library(file: str) -> bool:
    return file.startswith(_libraries) or file.startswith("<frozen ")


def add_library(folder: str) -> None:
    global _libraries
    if folder and folder + "/" not in _libraries:
        _libraries += (folder + "/",)
        bridge.write_property("library_path", folder.encode(errors="surrogateescape"))


def add_package(name: str) -> None:
    """Count a framework as a library even where it runs from a checkout."""
    for folder in getattr(sys.modules.get(name.partition(".")[0]), "__path__", ()):
        if not is_library(folder):
            add_library(folder)


def scan_search_path() -> None:
    standard = "python{}.{}{}".format(*sys.version_info[:2], "t" if "t" in sys.abiflags else "")
    for entry in sys.path:
        if not isinstance(entry, str):
            continue
        folder = entry.rstrip("/")
        if folder.rpartition("/")[2] in (standard, "lib-dynload", "site-packages", "dist-packages"):
            add_library(folder)


def describe_python() -> None:
    bridge.write_property("python", encode(sys.version.partition(" ")[0]))
    scan_search_path()
