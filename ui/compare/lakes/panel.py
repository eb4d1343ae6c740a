"""The lakes panel."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

from qgis.gui import QgsDoubleSpinBox
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QLabel, QTabBar, QWidget

from ....bridge.request_queue import EngineQueue
from ....core.jobs.lakes import AUTO, DetectLakes
from ....core.jobs.preview import ComputeHistogram, NirHistogram, OutlineLakes
from ....resources import tr
from ...common.files import ask_to_save
from ...common.message_bar import show_message
from ...common.scene_field import layer_sensor
from ...common.tasks import Step, TaskBar, output_to_load
from ...common.widgets import (
    ElidedLabel,
    FieldGrid,
    band_combo_box,
    hbox,
    push_button,
    set_items,
    shrinkable,
    vbox,
)
from ..controls import Controls
from ..loader import View
from ..panes.area import PaneArea
from ..panes.contents import INPUT, MODEL
from ..panes.navigation import ViewSync
from ..panes.pane import Pane
from .doubtful import DoubtfulLakes
from .histogram import Histogram
from .outlines import Outlines
from .picker import LakePicker, change_layers
from .series import SeriesChart

_DETECT, _OVER_TIME = range(2)


class LakesPanel(QWidget):
    """The settings of detectlakes with a button that runs it, a histogram, and the doubtful lakes.

    Moving the threshold switches from the water model to near infrared, as THRESHOLD does.
    A second tab has the areas over time of a lake from `lakechange`.
    It emits `changed` when the outlines need an update.
    """

    changed = pyqtSignal()

    def __init__(
        self,
        controls: Controls,
        area: PaneArea,
        view_sync: ViewSync,
        task: TaskBar,
        engine: EngineQueue,
    ) -> None:
        super().__init__()
        self._controls, self._area, self._task, self._engine = controls, area, task, engine
        self._histogram_job: ComputeHistogram | None = None
        self._is_current = False
        """False if the histogram must be asked for again, after a failure or while hidden."""
        self._user_threshold: float | None = None
        """The user's threshold, or None while it is the automatic one."""
        self._saved: dict[str, Any] = {}
        """A project's bands and threshold, until there is a layer to apply them to."""
        self.outlines = Outlines(engine, self)
        self.histogram, self.status = Histogram(), ElidedLabel()
        self._found: NirHistogram | None = None
        """What the engine said of the layer, which may hold no histogram to draw."""
        self.doubtful = DoubtfulLakes(view_sync)
        self.doubtful.setFixedHeight(self.histogram.height())
        self.doubtful.hide()
        self.confidence_box = QCheckBox(tr("Show confidence"))
        self.confidence_box.setToolTip(tr("Cyan is sure, yellow doubtful, and red unlikely"))
        self.index_box = shrinkable(QComboBox())
        indices = {"nir": tr("Near infrared"), "ndwi": "NDWI", "mndwi": "MNDWI"}
        set_items(self.index_box, {AUTO: tr("Water model"), **indices}.items(), DetectLakes.index)
        self.band_box, self.green_box, self.swir_box = (band_combo_box() for _ in range(3))
        self._band_boxes = {"band": self.band_box, "green": self.green_box, "swir": self.swir_box}
        self.threshold_box = _number_box(
            -1e12, tr("Between water and land. Clear it for automatic.")
        )
        self.area_box = _number_box(0, tr("Smaller lakes are dropped"))
        self.area_box.setDecimals(0)
        self.area_box.setSingleStep(100)
        self.area_box.setSuffix(" m²")
        self.area_box.setClearValue(DetectLakes.min_area)
        self.area_box.clear()
        self.source_box = shrinkable(QComboBox())
        set_items(self.source_box, ((MODEL, tr("SR (estimate)")), (INPUT, tr("LR"))))
        self.detect_button = push_button(
            tr("Detect Lakes…"), tr("Map the whole layer with these settings"), self._ask_to_detect
        )
        fields = [
            (tr("Water by"), self.index_box),
            (tr("Threshold"), self.threshold_box),
            (tr("Smallest"), self.area_box),
            (tr("Detect in"), self.source_box),
        ]
        bands = hbox()
        for text, box in zip((tr("NIR"), tr("Green"), tr("SWIR")), self._band_boxes.values()):
            label = QLabel(text)
            label.setBuddy(box)
            bands.addWidget(label)
            bands.addWidget(box, 1)
        first = hbox((self.histogram, 3), (self.doubtful, 1), spacing=3)
        last = hbox((self.status, 1), self.confidence_box, self.detect_button)
        self._detection, self.series, self.tabs = QWidget(), SeriesChart(), QTabBar()
        vbox(first, FieldGrid(fields), bands, last, parent=self._detection, spacing=3)
        vbox(self.tabs, self._detection, self.series, parent=self, spacing=3)
        panes = [pane.canvas for pane in area.panes]
        self._picker = LakePicker(self.series, panes, view_sync, controls.layer_box, engine)
        self._picker.picked.connect(partial(self.tabs.setCurrentIndex, _OVER_TIME))
        self.tabs.currentChanged.connect(self._show_tab)
        self.tabs.addTab(tr("Detect"))
        self.tabs.addTab(tr("Over Time"))
        self.tabs.hide()
        self._offer_series()
        self.histogram.dragged.connect(self.threshold_box.setValue)
        self.threshold_box.valueChanged.connect(self._set_threshold)
        for box in self._band_boxes.values():
            box.bandChanged.connect(self.changed)
        self.index_box.currentIndexChanged.connect(self.changed)
        self.confidence_box.toggled.connect(self.outlines.show_confidence)
        self.outlines.traced.connect(self._list_doubtful)
        self.area_box.valueChanged.connect(self.changed)
        self.outlines.changed.connect(self._show_status)
        self.hide()

    @property
    def threshold(self) -> float | None:
        """The water threshold; None with the water model, and until the histogram is known."""
        found = self._found
        if found is None or found.is_modelled:
            return None
        return found.threshold if self._user_threshold is None else self._user_threshold

    def state(self) -> dict[str, Any]:
        """Return the panel's fields, to save in the project."""
        boxes = self._band_boxes.items()
        return {
            **{key: self._saved.get(key, box.currentBand()) for key, box in boxes},
            "index": self.index_box.currentData(),
            "confidence": self.confidence_box.isChecked(),
            "threshold": self._saved.get("threshold", self._user_threshold),
            "min_area": self.area_box.value(),
            "source": self.source_box.currentData(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Apply what `state` returned. Missing values go back to their defaults."""
        self._saved, self._histogram_job = dict(state), None
        index = state.get("index", DetectLakes.index if state.get("threshold") is None else "nir")
        self.index_box.setCurrentIndex(max(self.index_box.findData(index), 0))
        self.confidence_box.setChecked(state.get("confidence", False))
        self.area_box.setValue(state.get("min_area", DetectLakes.min_area))
        self.source_box.setCurrentIndex(self.source_box.findData(state.get("source", MODEL)))

    def set_view(self, view: View | None) -> None:
        """Outline the lakes in `view`, fetching the histogram if needed. None clears them."""
        self._offer_series()
        if view is not None and not self.isHidden():
            self._request_histogram(view)
        else:
            view, self._is_current = None, False
        for pane in self._area.panes:
            job = None if view is None else self._job(pane, view)
            if view is None or job is None:
                self.outlines.clear(pane)
            else:
                self.outlines.trace(pane, job, view.source.crs)
        found, index = None if view is None else self._found, self.index_box.currentData()
        is_modelled = found is not None and found.is_modelled
        if not is_modelled:
            self.doubtful.forget()
        self.doubtful.setVisible(is_modelled)
        self.confidence_box.setEnabled(is_modelled)
        self.threshold_box.setSuffix(tr(" (not used)") if is_modelled else "")
        self.band_box.setEnabled(index != "mndwi")
        self.green_box.setEnabled(index != "nir")
        self.swir_box.setEnabled(index in (AUTO, "mndwi"))
        self.threshold_box.setEnabled(found is not None and bool(found.edges))
        self.detect_button.setEnabled(found is not None and not self._task.is_busy)

    def _offer_series(self) -> None:
        """Show the tabs only while there is a layer of changes, and turn to its chart when new."""
        has_changes = bool(change_layers())
        if has_changes == self.tabs.isHidden():
            self.tabs.setVisible(has_changes)
            self.tabs.setCurrentIndex(_OVER_TIME if has_changes else _DETECT)
        self._picker.refresh()

    def _show_tab(self, index: int) -> None:
        """Show one part at a time, since both would leave a laptop no room for the panes."""
        self._detection.setVisible(index == _DETECT)
        self.series.setVisible(index == _OVER_TIME)
        self._picker.refresh()

    @property
    def _method(self) -> dict[str, Any]:
        """The index and the bands that are chosen, as fields of a job."""
        numbers = (int(box.currentBand()) for box in self._band_boxes.values())
        bands = {name: n if n > 0 else None for name, n in zip(("nir", "green", "swir"), numbers)}
        return {"index": self.index_box.currentData(), **bands}

    def _request_histogram(self, view: View) -> None:
        layer = self._controls.layer
        if self.band_box.layer() is not layer or self._saved:
            for key, box in self._band_boxes.items():
                box.setLayer(layer)
                box.setBand(self._saved.get(key, -1))
        job = ComputeHistogram(view.source.input, sensor=view.source.sensor, **self._method)
        if job != self._histogram_job:
            self._histogram_job, self._is_current, self._found = job, False, None
            self._user_threshold = self._saved.get("threshold")
            self.histogram.show_histogram(None, tr("Counting the layer's values…"))
        if not self._is_current:
            self._is_current = True
            self._engine.submit_job(self, job, self._show_histogram, self._show_problem)
        self._saved = {}

    def _show_problem(self, text: str) -> None:
        self._is_current, self._found = False, None
        self.histogram.show_histogram(None, text)

    def _show_histogram(self, nir: NirHistogram) -> None:
        self._found = nir
        if not nir.edges:
            self.histogram.show_histogram(None, tr("With no near infrared there is no threshold."))
            self.changed.emit()
            return
        self.histogram.show_histogram(nir)
        box, step = self.threshold_box, nir.edges[1] - nir.edges[0]
        box.blockSignals(True)
        box.setDecimals(max(2 - math.floor(math.log10(step)), 0))
        box.setSingleStep(step)
        box.setValue(nir.threshold)
        box.setClearValue(box.value())
        box.setValue(nir.threshold if self._user_threshold is None else self._user_threshold)
        box.blockSignals(False)
        self._set_threshold(box.value())

    def _set_threshold(self, value: float) -> None:
        self._user_threshold = None if value == self.threshold_box.clearValue() else value
        found, job = self._found, self._histogram_job
        if job and found and found.is_modelled and self._user_threshold is not None:
            # The histogram is of near infrared already, so a drag goes on without a break.
            self._histogram_job = replace(job, index="nir")
            self._found = replace(found, is_modelled=False)
            self.index_box.setCurrentIndex(self.index_box.findData("nir"))
        self.histogram.show_threshold(self.threshold)
        self.changed.emit()

    def _job(self, pane: Pane, view: View) -> OutlineLakes | None:
        content, nir = pane.content, self._found
        if pane not in self._area.visible_panes or not (content and nir and view.box):
            return None
        if content.minus or not (content.model or content.key == INPUT):
            return None
        model = content.model or self._controls.model_field.model
        return OutlineLakes(
            **{**view.job_fields(model), "bands": (nir.band,)},
            **self._method,
            threshold=self.threshold,
            min_area=self.area_box.value(),
            resolved=content.model is not None,
        )

    def _list_doubtful(self, pane: Pane, settings: object) -> None:
        first = next((p for p in self._area.visible_panes if p in self.outlines.layers), None)
        if pane is first and self.threshold is None:
            self.doubtful.show_lakes(self.outlines.layers[pane], settings)

    def _show_status(self) -> None:
        nir, counts = self._found, self.outlines.counts
        found = [
            f"{pane.content.short_label} {counts[pane]:,}"
            for pane in self._area.visible_panes
            if pane in counts and pane.content
        ]
        text = tr("In view: {}").format(", ".join(found)) if found else ""
        if (
            nir is not None
            and not (nir.has_water or nir.is_modelled)
            and self._user_threshold is None
        ):
            text = tr("Nothing stands out as water; drag the threshold if there is some.")
        self.status.setText(self.outlines.problem or text)

    def _ask_to_detect(self) -> None:
        controls, nir = self._controls, self._found
        if controls.layer is None or nir is None:
            return
        is_resolved = self.source_box.currentData() == MODEL and controls.model_field.scale > 1
        parameters = {
            "INPUT": controls.layer.id(),
            "SENSOR": layer_sensor(controls.layer),
            **{name.upper(): value for name, value in self._method.items()},
            "THRESHOLD": self.threshold,
            "MIN_AREA": self.area_box.value(),
            **(controls.model_field.parameters if is_resolved else {}),
        }
        name, detect = f"{controls.layer.name()}_lakes.gpkg", partial(self._detect, parameters)
        ask_to_save(self, tr("Save the Lakes"), name, "GeoPackage (*.gpkg)", detect)

    def _detect(self, parameters: dict[str, Any], path: str) -> None:
        text = tr("Saved {COUNT:,} lakes in {OUTPUT}")
        step = Step("detectlakes", {**parameters, "OUTPUT": output_to_load(path)})
        self._task.run([step], lambda found, _: show_message(text.format(**found)))


def _number_box(lowest: float, tip: str) -> QgsDoubleSpinBox:
    box = QgsDoubleSpinBox()
    box.setRange(lowest, 1e12)
    box.setKeyboardTracking(False)
    box.setToolTip(tip)
    box.setMinimumWidth(box.fontMetrics().averageCharWidth() * 12)
    return box
