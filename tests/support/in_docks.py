"""A window for the docks in a QGIS without its desktop, and ways to use them as a person would."""

import gc
import os
from pathlib import Path

import numpy as np
from in_qgis import wait_until
from osgeo import gdal
from qgis.core import QgsApplication, QgsPointXY, QgsProject, QgsRasterLayer
from qgis.gui import QgsMapCanvas, QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEvent, QPointF, QSize, Qt, QThreadPool
from qgis.PyQt.QtGui import QImage, QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QFileDialog, QLineEdit, QMainWindow

LEFT = Qt.MouseButton.LeftButton


class Interface:
    """The part of `iface` that Finescale uses, on real widgets."""

    def __init__(self):
        self.window, self.canvas, self.bar = QMainWindow(), QgsMapCanvas(), QgsMessageBar()
        self.window.setCentralWidget(self.canvas)
        self.window.resize(1500, 900)
        self.menu, self.factories = self.window.menuBar().addMenu("Raster"), []
        self.mainWindow, self.mapCanvas = lambda: self.window, lambda: self.canvas
        self.messageBar, self.rasterMenu = lambda: self.bar, lambda: self.menu
        self.iconSize = lambda docked: QSize(16, 16)
        self.addToolBar, self.addDockWidget = self.window.addToolBar, self.window.addDockWidget
        self.setActiveLayer = self.canvas.setCurrentLayer
        self.removeDockWidget = self.window.removeDockWidget
        self.registerOptionsWidgetFactory = self.factories.append
        self.unregisterOptionsWidgetFactory = self.factories.remove
        QgsProject.instance().crsChanged.connect(self._follow_crs)
        self.window.show()

    def close(self):
        """Free every widget and layer now. At Python's exit, QGIS itself may be gone first."""
        QgsProject.instance().crsChanged.disconnect(self._follow_crs)
        sip.delete(self.bar)
        sip.delete(self.window)
        gc.collect()
        QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        QThreadPool.globalInstance().waitForDone()

    def _follow_crs(self):
        self.canvas.setDestinationCrs(QgsProject.instance().crs())

    @property
    def messages(self):
        return [item.text() for item in self.bar.items()]


def add_raster(path, name=None):
    """Add a layer as the desktop does: the first one gives the project its CRS."""
    project = QgsProject.instance()
    layer = QgsRasterLayer(str(path), name or Path(path).stem)
    if not project.crs().isValid():
        project.setCrs(layer.crs())
    return project.addMapLayer(layer)


def wait_until_idle(dock):
    """Wait until the dock has nothing left to ask for or to draw."""
    canvases = dock.findChildren(QgsMapCanvas)
    quiet = 0

    def is_settled():
        nonlocal quiet
        quiet = 0 if dock.is_busy or any(canvas.isDrawing() for canvas in canvases) else quiet + 1
        return quiet > 4

    wait_until(is_settled, 90)


def choose(box, key):
    assert box.findData(key) >= 0, f"{key} is not offered"
    box.setCurrentIndex(box.findData(key))


def centre_on(dock, layer, column, row, across):
    """Centre the panes on a pixel corner of `layer`, with `across` of its pixels in each."""
    size, box = layer.rasterUnitsPerPixelX(), layer.extent()
    centre = QgsPointXY(box.xMinimum() + column * size, box.yMaximum() - row * size)
    dock.view_sync.show(centre, across * size / dock.pane_area.panes[0].canvas.width())


def answer_dialog(parent, path):
    """Type a name into the file dialog that is open, and accept it even if the file exists."""
    (dialog,) = [found for found in parent.findChildren(QFileDialog) if found.isVisible()]
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.accept()


def click_and_save(button, dock, path):
    QTest.mouseClick(button, LEFT)
    answer_dialog(dock, path)


def move_pointer(widget, point, buttons=Qt.MouseButton.NoButton):
    none, keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    event = QMouseEvent(QEvent.Type.MouseMove, QPointF(point), none, buttons, keys)
    QgsApplication.sendEvent(widget, event)


def drag(widget, start, end):
    QTest.mousePress(widget, LEFT, pos=start)
    move_pointer(widget, end, LEFT)
    QTest.mouseRelease(widget, LEFT, pos=end)


def rgb_array(image):
    """Return an image or a pixmap as (rows, columns, red green blue)."""
    image = image if isinstance(image, QImage) else image.toImage()
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    raw = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8)
    return raw.reshape(image.height(), image.width(), 4)[..., :3].astype(int)


def screen_pixels(pane):
    return rgb_array(pane.canvas.grab())


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def read_under(whole, layer):
    """Return the pixels of the file `whole` on the ground of `layer`."""
    box = layer.extent()
    corners = box.xMinimum(), box.yMaximum(), box.xMaximum(), box.yMinimum()
    return gdal.Translate("", str(whole), format="MEM", projWin=corners).ReadAsArray()
