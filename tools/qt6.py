"""`./dev test-qt6`: check the plugin against PyQt6, as far as that can be done without QGIS 4.

Every Qt name in the code must exist in PyQt6, which has only scoped enums. Then each module is
imported and each widget built and painted, on the real PyQt6 with stand-ins for QGIS's classes.
"""

from __future__ import annotations

import ast
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

ROOT = Path(__file__).resolve().parents[1]
SOURCES = [
    *ROOT.glob("[pr]*.py"),
    *(p for part in ("bridge", "processing_provider", "ui") for p in (ROOT / part).rglob("*.py")),
]
QT_MODULES = ("QtCore", "QtGui", "QtWidgets", "QtNetwork", "QtXml", "QtSvg", "sip")
QT_BASES = {
    "ComboBox": "QComboBox",
    "DoubleSpinBox": "QDoubleSpinBox",
    "SpinBox": "QSpinBox",
    "DockWidget": "QDockWidget",
    "GroupBox": "QGroupBox",
    "ScrollArea": "QScrollArea",
    "MapCanvas": "QGraphicsView",
    "Widget": "QWidget",
    "ConfigSelect": "QWidget",
    "GroupBoxBasic": "QGroupBox",
    "Button": "QToolButton",
}
"""The Qt class that a widget of QGIS derives from, by the end of its name."""
REMOVED_METHODS = {"exec_", "print_", "toTime_t", "setResizeMode", "posF"}


def install_stand_ins() -> None:
    """Make `qgis.PyQt` PyQt6, and any class of `qgis.core` or `qgis.gui` a mock."""
    qgis: Any = MagicMock(__path__=[])
    sys.modules.update({"qgis": qgis, "qgis.PyQt": qgis.PyQt, "qgis.utils": qgis.utils})
    for name in QT_MODULES:
        module = sys.modules[f"qgis.PyQt.{name}"] = importlib.import_module(f"PyQt6.{name}")
        setattr(qgis.PyQt, name, module)
    widgets, gui = (vars(sys.modules[f"qgis.PyQt.{name}"]) for name in ("QtWidgets", "QtGui"))
    # qgis.PyQt keeps the classes that Qt 6 moved in their old module too.
    widgets.update({name: gui[name] for name in ("QAction", "QActionGroup", "QShortcut")})
    qgis.utils.iface.iconSize.return_value = sys.modules["qgis.PyQt.QtCore"].QSize(16, 16)
    for name in ("core", "gui"):
        sys.modules[f"qgis.{name}"] = _StandIns(f"qgis.{name}")


class _StandIns(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, _stand_in(name))
        return vars(self)[name]


def _stand_in(name: str) -> type:
    """Return a class that has Qt's own methods if it is a widget, and mocks for all others."""
    widgets = sys.modules["qgis.PyQt.QtWidgets"]
    base: Any = next((getattr(widgets, b) for e, b in QT_BASES.items() if name.endswith(e)), object)

    def mock(owner: Any, attribute: str) -> Any:
        if attribute.startswith("_") or "_" in attribute:
            raise AttributeError(attribute)
        return _RESULTS.get(attribute) or _Mock()

    def start(self: Any, *arguments: Any, **options: Any) -> None:
        parents = [each for each in arguments if isinstance(each, widgets.QWidget)]
        base.__init__(self, *parents[: base is not object])

    meta = type("Meta", (type(base),), {"__getattr__": mock})
    made: type = meta(name, (base,), {"__init__": start, "__getattr__": mock})
    return made


class _Mock(MagicMock):
    """Knows the results that the widgets pass on to Qt."""

    def __getattr__(self, name: str) -> Any:
        return _RESULTS.get(name) or super().__getattr__(name)


def _new_icon(*arguments: Any) -> Any:
    return sys.modules["qgis.PyQt.QtGui"].QIcon()


_RESULTS: dict[str, Any] = {
    "value": lambda key="", default=0, *rest, **options: default,
    "qgisSettingsDirPath": lambda: str(ROOT / "dist" / "no-profile"),
    "getThemeIcon": _new_icon,
    "currentLayer": lambda: None,
    "lineEdit": lambda: sys.modules["qgis.PyQt.QtWidgets"].QLineEdit(),
}


def unknown_names(path: Path) -> Iterator[str]:
    """Yield each use in a file of a Qt name that PyQt6 lacks."""
    tree, known = ast.parse(path.read_text(encoding="utf-8")), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("qgis.PyQt"):
            module = sys.modules[str(node.module)]
            known.update({each.name: getattr(module, each.name, None) for each in node.names})
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            first, *rest = ast.unparse(node).split(".")
            found = known.get(first)
            for name in rest if all(map(str.isidentifier, rest)) else ():
                found = getattr(found, name, None)
            if node.attr in REMOVED_METHODS or (first in known and found is None):
                yield f"{path.relative_to(ROOT)}:{node.lineno}: {ast.unparse(node)}"


def main() -> int:
    """Run the checks, and return the number of failures."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    os.environ["QT_LOGGING_RULES"] = "default.warning=false"
    os.environ.pop("QT_PLUGIN_PATH", None)
    install_stand_ins()
    widgets = sys.modules["qgis.PyQt.QtWidgets"]
    application = widgets.QApplication([])
    failures = [line for path in SOURCES for line in unknown_names(path)]
    sys.excepthook = lambda *error: failures.append("".join(traceback.format_exception(*error)))
    names = (".".join(("finescale", *p.relative_to(ROOT).with_suffix("").parts)) for p in SOURCES)
    modules = [importlib.import_module(name.removesuffix(".__init__")) for name in names]
    classes: set[Any] = {
        value
        for module in modules
        for _, value in inspect.getmembers(module, inspect.isclass)
        if value.__module__ == module.__name__ and issubclass(value, widgets.QWidget)
    }
    built: set[type] = set()
    for kind in sorted(classes, key=lambda kind: kind.__name__):
        if kind.__name__.endswith(("Dock", "Page")) and not kind.__subclasses__():
            wanted = list(inspect.signature(kind.__init__).parameters)[1:]
            try:
                widget = kind(*(None if name == "parent" else _Mock() for name in wanted))
                widget.show()
                for part in (widget, *widget.findChildren(widgets.QWidget)):
                    built.update(type(part).__mro__)
                    part.grab()
                application.processEvents()
            except Exception:  # noqa: BLE001
                failures.append(traceback.format_exc())
    left = ", ".join(sorted(kind.__name__ for kind in classes - built)) or "none"
    print(*failures, sep="\n")
    print(
        f"{len(modules)} modules imported; {len(classes & built)} widgets built; not built: {left}"
    )
    print(f"{len(failures)} failures", flush=True)
    return len(failures)


if __name__ == "__main__":
    # The docks' threads and the mocks are not worth taking apart.
    os._exit(min(main(), 1))
