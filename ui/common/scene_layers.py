"""Adding the scenes of a series to the project, in true colour and in one group."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from qgis.core import QgsProject, QgsRasterLayer

from ...bridge.request_queue import EngineQueue
from ...core.base.feedback import Feedback
from ...core.jobs.preview import DescribeLayer, LayerDescription
from ...core.jobs.values import RasterInput
from ...processing_provider.styling import apply_true_colour
from ...resources import tr
from .message_bar import show_warning

_SCENE_PROPERTY = "finescale/scene_of_series"


def load_scenes(
    engine: EngineQueue,
    files: Mapping[str, str],
    done: Callable[[QgsRasterLayer], None],
    on_top: bool,
) -> None:
    """Add scenes to the group of their folder, and later call `done` with the last one's layer.

    `files` gives each scene's path by its date. Those in the project already are not added again.
    Only the last is left visible, since other dates would show through its clouds. A new group goes
    `on_top` of the other layers, or else below them.
    """
    missing = {date: path for date, path in files.items() if _layer_of(path) is None}

    def describe(feedback: Feedback) -> list[LayerDescription]:
        jobs = (DescribeLayer(RasterInput(path)) for path in missing.values())
        return [engine.worker.run(job, feedback) for job in jobs]

    def add(descriptions: list[LayerDescription]) -> None:
        for (date, path), description in zip(missing.items(), descriptions):
            layer = QgsRasterLayer(path, date)
            if layer.isValid():
                apply_true_colour(layer, description)
                _add_to_group(layer, os.path.basename(os.path.dirname(path)), on_top)
        date, path = list(files.items())[-1]
        if (last := _layer_of(path)) is None:
            text = tr("QGIS cannot open the scene of {date}; if it is a product, import it first.")
            show_warning(text.format(date=date))
            return
        _show_alone(last)
        done(last)

    if missing:
        engine.submit(load_scenes, describe, add, show_warning)
    else:
        engine.cancel(load_scenes)
        add([])


def _layer_of(path: str) -> QgsRasterLayer | None:
    layers = QgsProject.instance().mapLayers().values()
    rasters = (layer for layer in layers if isinstance(layer, QgsRasterLayer))
    wanted = os.path.normpath(path)
    return next((layer for layer in rasters if os.path.normpath(layer.source()) == wanted), None)


def _add_to_group(layer: QgsRasterLayer, folder_name: str, on_top: bool) -> None:
    """Add a layer, named by its date, to the group of its folder, which has the latest first."""
    project, name = QgsProject.instance(), tr("Scenes in {folder}").format(folder=folder_name)
    group = project.layerTreeRoot().findGroup(name)
    if group is None:
        group = project.layerTreeRoot().insertGroup(0 if on_top else -1, name)
    place = sum(child.name() > layer.name() for child in group.children())
    node = group.insertLayer(place, project.addMapLayer(layer, False))
    node.setExpanded(False)
    node.setCustomProperty(_SCENE_PROPERTY, True)


def _show_alone(layer: QgsRasterLayer) -> None:
    """Make a scene the only visible one of its group. The user's own layers stay as they are."""
    node = QgsProject.instance().layerTreeRoot().findLayer(layer)
    if node is not None and node.customProperty(_SCENE_PROPERTY):
        for other in node.parent().findLayers():
            if other.customProperty(_SCENE_PROPERTY):
                other.setItemVisibilityChecked(other.layerId() == layer.id())
