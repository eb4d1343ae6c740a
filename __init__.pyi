# Written by tools/api_stub.py from the jobs in core/jobs/. Do not edit.
# ruff: noqa: A002

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias

from .core.base.errors import CancelledError as CancelledError
from .core.base.errors import FinescaleError as FinescaleError
from .core.base.errors import PartlyFailedError as PartlyFailedError
from .core.base.feedback import Feedback as Feedback
from .core.jobs.attribution import AttributionResult
from .core.jobs.batch import BatchResult
from .core.jobs.change import ChangeResult
from .core.jobs.engine import CheckResult
from .core.jobs.experiment import ExperimentResult
from .core.jobs.fetch import FetchResult
from .core.jobs.imagery import SceneDescription
from .core.jobs.job import RasterResult
from .core.jobs.lakes import Assessment, Detection, SizeFit
from .core.jobs.landcover import Agreement
from .core.jobs.quality import EvaluateResult, RadiometryResult, SelfcheckResult
from .core.jobs.strata import StratifyResult, TilesResult
from .core.jobs.superres import SuperresolveResult
from .core.jobs.training import TrainResult
from .core.jobs.values import RasterInput as RasterInput
from .core.jobs.values import VectorInput as VectorInput

_Path: TypeAlias = str | PathLike[str]

__version__: str

def classFactory(iface: Any) -> Any: ...  # noqa: N802
def assesslakes(
    input: _Path | VectorInput,
    reference: _Path | VectorInput,
    baseline: _Path | VectorInput | None = None,
    tolerance: float = 30.0,
    min_area: float = 500.0,
    exclude: _Path | VectorInput | None = None,
    exclude_width: float = 60.0,
    roi: _Path | VectorInput | None = None,
    output: _Path | None = None,
    report: _Path | None = None,
    *,
    feedback: Feedback | None = None,
) -> Assessment:
    """Score a map of lakes against a reference map, and beside a baseline.

    The main scores are F1 with each lake matched to at most one of like size, the intersection over
    union of the water, and the error of its area. Only the ground that all maps cover is scored.
    Maps from Detect lakes record theirs; for others, give it as the region of interest.

    Precision is the share of mapped lakes within the tolerance of any reference lake, and recall
    the share of reference lakes within it of any mapped one. AP, AR and AF1 are their means, and
    F1's, over tolerances from 0 in steps of 5 m. The report adds tolerances out to 90 m, a sweep of
    the smallest lake size, counts and size distributions. For the sweep, detect lakes down to 40
    m².

    Args:
        input: Mapped lakes. The polygons to score.
        reference: Reference lakes. The polygons taken as true.
        baseline: Baseline lakes. A second map to score beside the first, such as the one from
            native imagery.
        tolerance: Tolerance (m). How far apart two outlines may be and still count as the same
            lake.
        min_area: Smallest lake (m²). Smaller lakes, mapped or reference, are not scored.
        exclude: Rivers to leave out. Polygons, or lines with the width below, that are cut out of
            the lakes.
        exclude_width: Width of river lines (m). The full width that lines to leave out are given.
        roi: Region of interest. Polygons that lakes are clipped to.
        output: Hits, false and missed lakes. The layer to write.
        report: Report. The HTML file to write.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        one_to_one_f1: F1, matched one to one.
        iou: Intersection over union.
        area_error: Error of the water's area, as a share.
        precision: Precision.
        recall: Recall.
        f1: F1.
        ap: Average precision.
        ar: Average recall.
        af1: Average F1.
        best_min_area: Best smallest lake (m²).
        pr_auc: Area under the precision-recall curve.
        count: Number of lakes.
        reference_count: Number of reference lakes.
        splits: Reference lakes mapped as several.
        merges: Lakes that join several reference lakes.
        baseline_af1: Average F1 of the baseline.
        baseline_count: Number of lakes in the baseline.
        baseline_one_to_one_f1: One-to-one F1 of the baseline.
        baseline_iou: Intersection over union of the baseline.
        baseline_area_error: Error of area of the baseline.
        output: Hits, false and missed lakes.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def attribution(
    input: _Path | RasterInput,
    point: Sequence[float],
    output: _Path | None = None,
    model: Literal["fast", "best", "bicubic"] = "fast",
    model_file: _Path | None = None,
    scale: int = 4,
    bands: Iterable[int] | int | None = None,
    patch: int = 4,
    window: int = 64,
    steps: int = 50,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    *,
    feedback: Feedback | None = None,
) -> AttributionResult:
    """Show which input pixels a model draws on for the detail at one point.

    Band 1 is the local attribution map: how much each input pixel adds to the edges and texture
    of a small patch of the result. Band 2 is the effective receptive field: how strongly each
    moves the one output pixel at the point.

    The diffusion index runs from 0, if one pixel does it all, to 100, if all the pixels of the
    window count alike. Compare models at the same point, patch and window.

    It works for any PyTorch model, but not for ONNX files.

    Args:
        input: Input raster. The imagery before sharpening.
        point: Point. The place to explain, best on an edge.
        output: Attribution. The GeoTIFF to write.
        model: Model. fast and best are networks that ship with Finescale; best is a little more
            accurate, and takes longer. bicubic is plain interpolation.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        scale: Scale. That of the model above. A model file has its own.
        bands: Bands. The bands to show the model. By default the first of the finest, as many as it
            takes at once.
        patch: Patch size. Input pixels per side of the patch whose detail is explained.
        window: Window size. Input pixels per side that the model is shown.
        steps: Steps. How many images lie between the blurred window and the sharp one. Each takes a
            run.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        diffusion_index: Diffusion index.
        field_radius: Radius of the receptive field (input pixels).
        output: Attribution.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def batch(
    inputs: Iterable[_Path | RasterInput] | _Path | RasterInput,
    output_folder: _Path,
    summary: _Path | None = None,
    subfolders: bool = False,
    model: Literal["fast", "best", "bicubic"] = "fast",
    model_file: _Path | None = None,
    scale: int = 4,
    bands: Iterable[int] | int | None = None,
    extent: Sequence[float] | None = None,
    extent_crs: str | None = None,
    conserve: bool = False,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    tile: int | None = None,
    cog: bool = False,
    error: bool = False,
    class_map: bool = False,
    lakes: bool = False,
    nir: int | None = None,
    threshold: float | None = None,
    closing: float = 10.0,
    min_area: float = 500.0,
    scheduler: str | None = None,
    part_size: int | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    index: Literal["nir", "ndwi", "mndwi", "auto"] = "auto",
    guided: bool = True,
    *,
    feedback: Feedback | None = None,
) -> BatchResult:
    """Super-resolve a folder or a list of scenes, and map their lakes if asked.

    A scene is a raster, a folder of band files, or a Landsat or Sentinel-2 product. Scenes that
    were finished with the same input and settings are skipped, so a batch can be stopped and run
    again. A bad scene does not stop the others: the summary says what became of each, and the job
    fails at the end.

    With a scheduler, the work runs on a Dask cluster that shares this computer's folders.

    Args:
        inputs: Scenes. Rasters and products, or folders of them.
        output_folder: Results. The folder to write to. It is made if need be.
        summary: Summary. A table with a row for each scene. By default, batch_summary.csv among the
            results.
        subfolders: Search subfolders. Also take the scenes in folders within folders.
        model: Model. fast and best are networks that ship with Finescale; best is a little more
            accurate, and takes longer. bicubic is plain interpolation.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        scale: Scale. How many times finer the pixels become.
        bands: Bands. The bands to keep, in this order. All by default.
        extent: Extent. Only the pixels that this rectangle touches. They come out as in a full run.
        extent_crs: CRS of the extent. Such as EPSG:4326. By default, the CRS given with the extent,
            or else each scene's own.
        conserve: Keep each input pixel's mean. Each block of the result averages back to its input
            pixel. This gives up the deblurring.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        tile: Tile size. Input pixels per side that the model sees at once. It does not change the
            result.
        cog: Cloud-optimised GeoTIFF. Lay the file out for reading over the web. This takes longer.
        error: Expected error. For each pixel and band, how far the truth may be from the result: it
            is nearer than this nine times in ten.
        class_map: Class map. For a simsr model: the classes that it finds in the input, which are
            model-labelled.
        lakes: Map lakes. Run Detect lakes on each scene, into a GeoPackage.
        nir: Near-infrared band. For lakes: its number in the result. By default, the band of that
            name.
        threshold: Threshold. For lakes: water is darker than this in near infrared. By default,
            INDEX decides.
        closing: Closing (m). Shores move out and back in by this much, which fills gaps of up to
            twice as much.
        min_area: Smallest lake (m²). Smaller lakes are dropped. Take 40 for an assessment.
        scheduler: Dask scheduler. The address of a cluster to run on, such as tcp://10.0.0.5:8786.
        part_size: Part size. On a cluster, larger scenes are split into parts of this many input
            pixels per side, and joined as a virtual raster. By default, as needed to keep every
            worker busy.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        index: Tell water by. auto is the water model, on all bands that it knows. The others take a
            threshold: nir of the band itself, ndwi of green against it, and mndwi of green against
            SWIR 1.
        guided: Take detail from finer bands. Coarse bands are first sharpened by the scene's finest
            bands or its pan band, and by any guide. Otherwise each band is enlarged by itself.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output_folder: Results.
        summary: Summary.
        done: Scenes done.
        skipped: Scenes that were finished before.
        failed: Scenes that failed.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def checkengine(quick: bool = False, *, feedback: Feedback | None = None) -> CheckResult:
    """Try every library and each kind of job on a tiny image, and report on the engine.

    The report names the system, the device and the versions, and can be pasted into a bug report:
    it holds no password, address or user name. If a part fails, the error holds the report.

    Args:
        quick: Quick check. Load the libraries, but try only superresolve.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        python: The engine's Python.
        device: Device.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def degrade(
    input: _Path | RasterInput,
    output: _Path,
    scale: int = 4,
    mtf: float = 0.3,
    cog: bool = False,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    *,
    feedback: Feedback | None = None,
) -> RasterResult:
    """Simulate a coarser sensor: blur a raster, then average it in blocks.

    Use it to make a low-resolution test image whose truth is known. A coarse pixel is valid
    only if its whole block is. Partial blocks at the right and bottom are left out.

    Args:
        input: Input raster. The fine imagery.
        output: Degraded. The GeoTIFF to write.
        scale: Scale. How many times coarser the pixels become.
        mtf: Sharpness (MTF at Nyquist). 0.3 is typical of Landsat and Sentinel-2. 0.64 or more is
            the block average alone.
        cog: Cloud-optimised GeoTIFF. Lay the file out for reading over the web. This takes longer.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Raster.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def describescene(
    input: _Path | RasterInput,
    report: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    *,
    feedback: Feedback | None = None,
) -> SceneDescription:
    """Show what Finescale understands about a raster, and why.

    It gives the sensor and the date; each band's role, wavelength, real pixel size and way to
    reflectance; and which pixels are fill or cloud. Every other algorithm reads the raster in the
    same way. If something is wrong, correct it with SENSOR, NODATA, MASK or BANDS, here and there.

    Args:
        input: Input raster. The imagery to describe.
        report: Report. The findings with their evidence and a picture.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        sensor: Sensor.
        date: Date.
        observed_share: Share of the pixels that was observed.
        summary: Summary.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def detectlakes(
    input: _Path | RasterInput,
    output: _Path | None = None,
    nir: int | None = None,
    threshold: float | None = None,
    closing: float = 10.0,
    min_area: float = 500.0,
    exclude: _Path | VectorInput | None = None,
    exclude_width: float = 60.0,
    roi: _Path | VectorInput | None = None,
    model: Literal["fast", "best", "bicubic"] | None = None,
    scale: int | None = None,
    index: Literal["nir", "ndwi", "mndwi", "auto"] = "auto",
    green: int | None = None,
    swir: int | None = None,
    model_file: _Path | None = None,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    water: _Path | None = None,
    *,
    feedback: Feedback | None = None,
) -> Detection:
    """Map lakes as polygons, each with a confidence and the likely error of its area.

    By default a shipped model tells water from shadow, snow and towns, finds clouds, and draws
    shores inside the pixel. With a threshold, or another index, water is whatever is darker than
    the threshold in near infrared, or above it in NDWI or MNDWI. Fragments are joined, rivers cut
    out, lakes clipped to the region of interest, and small ones dropped.

    The field confidence is the chance that a lake is real water. Its true area is within
    area_error_m2 nine times in ten. The field cut is 1 where the scene's edge, nodata, cloud or the
    region hides part of a lake, and estimate is 1 for super-resolved lakes.

    Args:
        input: Input raster. Imagery, or a water index.
        output: Lakes. The layer to write.
        nir: Near-infrared band. For auto, nir and ndwi. By default, the band that has that role.
        threshold: Threshold. In the values that QGIS shows for the band, or from -1 to 1 for an
            index. It turns auto into nir. The other indices find one from the scene by default.
        closing: Closing (m). Shores move out and back in by this much, which fills gaps of up to
            twice as much.
        min_area: Smallest lake (m²). Smaller lakes are dropped. Take 40 for an assessment.
        exclude: Rivers to leave out. Polygons, or lines with the width below, that are cut out of
            the lakes.
        exclude_width: Width of river lines (m). The full width that lines to leave out are given.
        roi: Region of interest. Polygons that lakes are clipped to.
        model: Super-resolve first, with the model. Map the lakes in a super-resolved image that is
            never written. With only a scale given, the model is fast. auto needs neither, and draws
            its own finer shores in place of fast.
        scale: Super-resolve first, by the scale. How many times finer the pixels become. With only
            a model given, 4 or a model file's own.
        index: Tell water by. auto is the water model, on all bands that it knows. The others take a
            threshold: nir of the band itself, ndwi of green against it, and mndwi of green against
            SWIR 1.
        green: Green band. For auto, ndwi and mndwi. By default, the band that has that role.
        swir: Shortwave-infrared band (1.6 µm). For auto and mndwi. By default, the band that has
            that role.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        water: Water fraction. The share of each pixel that is water, with nodata where the ground
            was not seen.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Lakes.
        threshold: Threshold.
        count: Number of lakes.
        water: Water fraction.
        area_m2: Area of the lakes (m²).
        observed_share: Share of the ground that was seen.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def evaluate(
    input: Iterable[_Path | RasterInput] | _Path | RasterInput,
    reference: _Path | RasterInput,
    low_res: _Path | RasterInput | None = None,
    strata: _Path | VectorInput | None = None,
    class_field: str | None = None,
    tile_size: float | None = None,
    coregister: bool = False,
    fit: bool = False,
    data_range: float | None = None,
    reference_bands: Iterable[int] | int | None = None,
    lpips: bool = False,
    niqe: bool = False,
    features_file: _Path | None = None,
    output: _Path | None = None,
    summary: _Path | None = None,
    report: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    model: Literal["fast", "best", "bicubic"] | None = None,
    model_file: _Path | None = None,
    scale: int | None = None,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    *,
    feedback: Feedback | None = None,
) -> EvaluateResult:
    """Score super-resolved rasters against a reference, overall, by tile and by stratum.

    It gives PSNR, SSIM, RMSE, MAE and the spectral angle. The reference may have any grid and
    CRS. Bands are matched by role or name, and compared as reflectance where that is known.

    With the low-resolution raster, bicubic interpolation is scored too, and you learn how much
    each model gains over it, in each band and in NDVI and NDWI, and how much detail is invented.

    For a reference from another sensor, turn on co-registration and the linear fit.

    The reference may also be a folder of plain pictures, with a subfolder for each class. Give
    folders of results under the same file names, or a model to run on the pictures after bicubic
    degradation. You get a table by class.

    Args:
        input: Super-resolved rasters. One, or several to compare. For pictures, a folder for each
            model, or none with MODEL.
        reference: Reference. Real fine imagery of that ground, or a folder of pictures.
        low_res: Low-resolution raster. What was super-resolved.
        strata: Strata. The result of Stratify, or any polygons with a class field. By default, a
            grid with no classes.
        class_field: Class field. By default, the fields of Stratify, or else the layer's one class
            field.
        tile_size: Tile size in metres. Rounded to whole pixels. By default 60 m, or 32 pixels where
            that is larger.
        coregister: Co-register the reference. Move the reference by the measured shift before
            scoring.
        fit: Fit each band to the reference. Remove differences of brightness and units with a
            straight line for each band.
        data_range: Data range. The peak for PSNR and SSIM. By default 255 for 8 bits, else the
            reference's own range.
        reference_bands: Reference bands. The reference's band for each band of the input, where
            their names do not say.
        lpips: LPIPS. How different the images look. It needs the extra 'research', and downloads
            VGG16 once.
        niqe: NIQE. How natural each image looks by itself. It is not comparable with published
            scores.
        features_file: VGG16 file for LPIPS. Its weights as safetensors, instead of the download.
        output: Scored tiles. The layer to write.
        summary: Summary. The table to write.
        report: Report. The HTML file to write.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        model: Model to run on a folder of pictures. Pictures that it was trained on are left out.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        scale: Scale, for a folder of pictures. How much they are degraded, for the model and for
            bicubic. By default that of LOW_RES or of the model file, or 4 with a model.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        psnr: PSNR (dB).
        ssim: SSIM.
        rmse: RMSE.
        mae: MAE.
        sam: SAM (radians).
        gain_db: Gain over bicubic (dB).
        data_range: Data range.
        shift_pixels: Shift against the reference (pixels).
        lpips: LPIPS.
        niqe: NIQE.
        output: Scored tiles.
        summary: Summary.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def experiment(
    input: _Path | RasterInput,
    low_res: _Path | RasterInput | None = None,
    architectures: Iterable[
        Literal[
            "fast",
            "srcnn",
            "vdsr",
            "edsr",
            "srgan",
            "esrgan",
            "msrb",
            "simsr",
            "swinir",
            "hat",
            "realesrgan",
            "mambair",
            "mambairv2",
        ]
    ]
    | Literal[
        "fast",
        "srcnn",
        "vdsr",
        "edsr",
        "srgan",
        "esrgan",
        "msrb",
        "simsr",
        "swinir",
        "hat",
        "realesrgan",
        "mambair",
        "mambairv2",
    ] = ("fast", "srgan", "esrgan"),
    strata: _Path | VectorInput | None = None,
    class_field: str | None = None,
    per_stratum: bool = False,
    scale: int | None = None,
    minutes: float = 30.0,
    features: Literal["vgg19", "vgg16", "none"] = "vgg19",
    features_file: _Path | None = None,
    steps: int | None = None,
    tile_size: float | None = None,
    width: int | None = None,
    blocks: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    mtf: float = 0.3,
    seed: int = 0,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    summary: _Path | None = None,
    report: _Path | None = None,
    models: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    degradation: Literal["sensor", "bicubic"] | None = None,
    test: _Path | RasterInput | None = None,
    recipe: Literal[
        "fast",
        "pixel",
        "grassland-srgan",
        "grassland-esrgan",
        "forest",
        "esrgan",
        "simsr",
        "swinir",
        "realesrgan",
        "lakes",
    ]
    | None = None,
    ablations: Iterable[
        Literal[
            "gam",
            "ghost",
            "acon",
            "semantics",
            "directions",
            "chunks",
            "shift",
            "attention",
            "block_size",
            "corrupted",
            "residual",
        ]
    ]
    | Literal[
        "gam",
        "ghost",
        "acon",
        "semantics",
        "directions",
        "chunks",
        "shift",
        "attention",
        "block_size",
        "corrupted",
        "residual",
    ]
    | None = None,
    lpips: Literal["auto", "all", "none"] = "auto",
    *,
    feedback: Feedback | None = None,
) -> ExperimentResult:
    """Train several networks and compare them across kinds of ground and across sensors.

    Tiles are classified by greenness, woody structure and texture, and split 80/20 by blocks.
    Each network is trained and tested within one sensor. With coarse imagery from another sensor
    it is also trained across sensors, and trained within one but applied across.

    A folder of plain pictures is split by picture instead, and its subfolders are the classes.

    You get PSNR, SSIM, RMSE, SAM, NIQE and LPIPS beside bicubic's, tables by stratum or class, box
    plots, tests, learning curves, parameter counts, FLOPs and frames per second. After a cancel,
    running it again with the same settings resumes.

    Args:
        input: Fine imagery. The reference: a raster, or a folder of pictures.
        low_res: Coarse imagery from another sensor. It shows the same ground.
        architectures: Architectures. fast is scored as shipped and fine-tuned. The others start
            from scratch.
        strata: Strata. The result of Stratify, or any polygons with a class field. By default, the
            tiles are stratified here.
        class_field: Class field. By default, the fields of Stratify, or else the layer's one class
            field.
        per_stratum: Train for each stratum. Each stratum gets its own networks, which share the
            minutes. Otherwise all are pooled.
        scale: Scale. How many times finer the pixels become. By default 4, or the scale of the
            model to start from, or as much of 4 as the two sensors allow.
        minutes: Minutes of training. For all the networks together, in equal shares.
        features: Perceptual features. The pretrained network behind the perceptual loss of the GANs
            and of simsr. It is downloaded once, about 560 MB. With none, that loss is left out.
        features_file: File of perceptual features. That network's model.safetensors, instead of
            downloading it.
        steps: Steps. For each network, instead of minutes. It makes a run repeatable.
        tile_size: Tile size in metres. By default 60 m, or 16 coarse pixels where that is larger.
        width: Width. Channels in each layer. By default, as published.
        blocks: Depth. Residual blocks. By default, as published.
        batch: Batch size. Patches in each step. By default, the recipe's.
        rate: Learning rate. By default the recipe's, or a quarter of that when fine-tuning.
        mtf: Sharpness of the simulated sensor (MTF at Nyquist). As in Degrade. 0.3 is typical of
            Landsat and Sentinel-2.
        seed: Seed. It sets the split, the first weights and the patches.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        summary: Summary. The table to write.
        report: Report. The HTML file to write.
        models: Folder of models. Keeps the trained networks. A later run with the same settings
            reuses them.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        degradation: Degradation. How the coarse images are made: as a sensor of that MTF would see
            them, or by bicubic resampling, as in the papers. By default bicubic for folders of
            pictures and for the model of the recipe lakes, unless MTF is changed.
        test: Test pictures. For a folder of pictures: another one to test on, instead of a fifth of
            each class.
        recipe: Recipe. One recipe for all the networks that start from scratch. By default each has
            its paper's.
        ablations: Ablations. Each trains further networks that differ in one part. gam is added to
            vdsr, edsr and srgan; gam, ghost and acon are left out of msrb's discriminator. residual
            gives a network as published, without the residual over bicubic. The others are of
            simsr: its parts, other block sizes, and corrupted labels.
        lpips: LPIPS. It is slow, needs the extra 'research' and downloads VGG16 once. auto measures
            it on a sample of the test images if it can, unless the perceptual features are none.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        verdict: Verdict.
        summary: Summary.
        report: Report.
        models: Models.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def fetchscenes(
    start: str,
    end: str,
    output_folder: _Path,
    area: _Path | VectorInput | None = None,
    extent: Sequence[float] | None = None,
    collection: str = "sentinel2",
    catalog: str | None = None,
    max_cloud: float = 20.0,
    months: Iterable[Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"]]
    | Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"]
    | None = None,
    bands: Iterable[
        Literal[
            "blue",
            "green",
            "red",
            "nir",
            "swir1",
            "swir2",
            "rededge1",
            "rededge2",
            "rededge3",
            "narrownir",
            "shortnir",
            "coastal",
            "watervapour",
            "cirrus",
            "pan",
        ]
    ]
    | Literal[
        "blue",
        "green",
        "red",
        "nir",
        "swir1",
        "swir2",
        "rededge1",
        "rededge2",
        "rededge3",
        "narrownir",
        "shortnir",
        "coastal",
        "watervapour",
        "cirrus",
        "pan",
    ]
    | None = None,
    limit: int = 200,
    max_size: float = 10.0,
    dates: str | None = None,
    extent_crs: str | None = None,
    resampling: Literal["guided", "bilinear", "nearest"] = "guided",
    summary: _Path | None = None,
    *,
    feedback: Feedback | None = None,
) -> FetchResult:
    """Get satellite or aerial imagery of an area and a period, as one ready scene for each date.

    Only your area is downloaded, from a public catalogue that needs no account or from any STAC
    API. Tiles of one pass are joined, the values carry the scale and offset that make them
    reflectance, and clouds and their shadows become nodata.

    The number of dates and their size are logged before the download. Run it again with the same
    folder, and only what is missing is fetched.

    Args:
        start: From. The first day, as 2021-06-01, 2021-06 or 2021.
        end: To. The last day, month or year, which is included.
        output_folder: Scenes. The folder to write to. It is made if need be.
        area: Area. The polygons to fetch. The ground outside them is nodata.
        extent: Extent. The rectangle to fetch, if there are no polygons.
        collection: Collection. sentinel2: Sentinel-2 L2A (Earth Search); sentinel2-c1: Sentinel-2
            L2A, Collection 1 (Earth Search); sentinel2-pc: Sentinel-2 L2A (Planetary Computer);
            landsat: Landsat Collection 2, level 2 (Planetary Computer); naip: NAIP, United States
            (Planetary Computer). With CATALOG, the id of any of its collections.
        catalog: STAC API. The address of a catalogue to use instead of the collection's own.
        max_cloud: Most cloud (%). Dates with more cloud and cloud shadow than this over your area
            are left out.
        months: Months. The months to keep in each year, from 1 to 12. All by default.
        bands: Bands. The bands to fetch, in this order. By default, all that there are but cirrus
            and pan.
        limit: Most dates. The job is refused if it would fetch more dates than this.
        max_size: Largest size (GB). The job is refused if the scenes to fetch hold more than this
            before compression.
        dates: Only these dates. Days within the period, as 2021-06-01, with commas between them.
        extent_crs: CRS of the extent. Such as EPSG:32633. By default, the CRS given with the
            extent, or else degrees of longitude and latitude.
        resampling: Resampling of coarser bands. guided sharpens them with the detail of the finest
            bands. bilinear interpolates them, and nearest repeats their measured values.
        summary: Summary. A table with a row for each date. By default, fetch_summary.csv among the
            scenes.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output_folder: Scenes.
        summary: Summary.
        fetched: Dates fetched.
        skipped: Dates that were fetched before.
        cloudy: Dates left out for cloud.
        failed: Dates that failed.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def importscene(
    input: _Path,
    output: _Path,
    bands: Iterable[
        Literal[
            "blue",
            "green",
            "red",
            "nir",
            "swir1",
            "swir2",
            "rededge1",
            "rededge2",
            "rededge3",
            "narrownir",
            "shortnir",
            "coastal",
            "watervapour",
            "cirrus",
            "pan",
        ]
    ]
    | Literal[
        "blue",
        "green",
        "red",
        "nir",
        "swir1",
        "swir2",
        "rededge1",
        "rededge2",
        "rededge3",
        "narrownir",
        "shortnir",
        "coastal",
        "watervapour",
        "cirrus",
        "pan",
    ]
    | None = None,
    mask_clouds: bool = True,
    resampling: Literal["guided", "bilinear", "nearest"] = "guided",
    *,
    feedback: Feedback | None = None,
) -> RasterResult:
    """Turn a Landsat or Sentinel-2 download into one raster of reflectance.

    It takes Landsat 4 to 9 (Collections 1 and 2) and Sentinel-2 (levels 1C and 2A). Archives
    need no unpacking, and a download of only some bands works too. So does a folder with one file
    for each band and no metadata, as from HLS, Copernicus Browser, Earth Engine or a drone.

    Bands are named blue, green, red, nir and so on for every sensor, and carry the scale and
    offset that make them reflectance. Fill, clouds and their shadows become nodata.

    Args:
        input: Product. Landsat's MTL file, Sentinel-2's MTD_MSIL1C.xml or MTD_MSIL2A.xml, or the
            folder, tar or zip that holds it or the band files.
        output: Scene. The GeoTIFF to write.
        bands: Bands. The bands to keep, in this order. By default, all that are there but cirrus
            and pan. Coarser ones are brought to the grid of the finest.
        mask_clouds: Mask clouds and their shadows. What the product's quality band marks as cloud,
            cirrus or cloud shadow becomes nodata.
        resampling: Resampling of coarser bands. guided sharpens them with the detail of the finest
            bands. bilinear interpolates them, and nearest repeats their measured values.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Raster.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def lakechange(
    inputs: Iterable[_Path | RasterInput] | _Path | RasterInput,
    output: _Path | None = None,
    series: _Path | None = None,
    frequency: _Path | None = None,
    report: _Path | None = None,
    dates: str | None = None,
    min_area: float = 500.0,
    roi: _Path | VectorInput | None = None,
    exclude: _Path | VectorInput | None = None,
    exclude_width: float = 60.0,
    closing: float = 10.0,
    index: Literal["nir", "ndwi", "mndwi", "auto"] = "auto",
    threshold: float | None = None,
    nir: int | None = None,
    green: int | None = None,
    swir: int | None = None,
    model: Literal["fast", "best", "bicubic"] | None = None,
    scale: int | None = None,
    model_file: _Path | None = None,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    scheduler: str | None = None,
    work_folder: _Path | None = None,
    *,
    feedback: Feedback | None = None,
) -> ChangeResult:
    """Find which lakes appeared, vanished, grew or shrank in scenes of two or more dates.

    The scenes may differ in sensor, pixel size, CRS and footprint. A lake keeps one id through
    splits and merges, and its outline is its greatest extent. Ground under cloud, snow or ice is
    unobserved, not dry. A change must exceed its error, and show between like seasons of different
    years; where the dates cannot tell, it is unknown.

    Each scene's water is kept in a folder beside the lakes, so a second run maps only the new
    scenes and keeps the ids. A bad scene does not stop the others.

    Args:
        inputs: Scenes. Rasters and products, or folders of them.
        output: Lakes by change. The layer to write, with one feature a lake.
        series: Areas by date. A table with a row for each lake and date.
        frequency: Water frequency. The share of each pixel's observations that had water, from 0 to
            1.
        report: Report. The HTML file to write.
        dates: Dates. One YYYY-MM-DD for each scene, with commas between, in the scenes' order (by
            name within a folder); auto for a scene that knows its own. By default, from their tags
            or names.
        min_area: Smallest lake (m²). Lakes that are never this large are dropped.
        roi: Region of interest. Polygons that lakes are clipped to.
        exclude: Rivers to leave out. Polygons, or lines with the width below, that are cut out of
            the lakes.
        exclude_width: Width of river lines (m). The full width that lines to leave out are given.
        closing: Closing (m). Shores move out and back in by this much, which fills gaps of up to
            twice as much.
        index: Tell water by. auto is the water model, on all bands that it knows. The others take a
            threshold: nir of the band itself, ndwi of green against it, and mndwi of green against
            SWIR 1.
        threshold: Threshold. In the values that QGIS shows for the band, or from -1 to 1 for an
            index. It turns auto into nir. The other indices find one from the scene by default.
        nir: Near-infrared band. For auto, nir and ndwi. By default, the band that has that role.
        green: Green band. For auto, ndwi and mndwi. By default, the band that has that role.
        swir: Shortwave-infrared band (1.6 µm). For auto and mndwi. By default, the band that has
            that role.
        model: Super-resolve first, with the model. Map the lakes in a super-resolved image that is
            never written. With only a scale given, the model is fast. auto needs neither, and draws
            its own finer shores in place of fast.
        scale: Super-resolve first, by the scale. How many times finer the pixels become. With only
            a model given, 4 or a model file's own.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        scheduler: Dask scheduler. The address of a cluster to run on, such as tcp://10.0.0.5:8786.
        work_folder: Folder for each scene's water. It lets a run resume. By default,
            lakechange_dates beside the first output.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Lakes by change.
        series: Areas by date.
        frequency: Water frequency.
        report: Report.
        count: Number of lakes.
        appeared: Lakes that appeared.
        vanished: Lakes that vanished.
        done: Scenes mapped.
        skipped: Scenes that were mapped before.
        failed: Scenes that failed.
        scenes: The file of each date, as JSON.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def lakesizes(
    input: _Path | VectorInput,
    area_field: str | None = None,
    area_unit: Literal["m2", "ha", "km2", "acre", "mi2", "ft2"] | None = None,
    compare: Iterable[_Path | VectorInput] | _Path | VectorInput | None = None,
    report: _Path | None = None,
    surveyed_km2: float | None = None,
    *,
    feedback: Feedback | None = None,
) -> SizeFit:
    """Count lakes, sum up their sizes, and fit a power law to the large ones.

    Polygons are measured on the ground, each part as one lake. A table gives its areas in a field,
    whose name says the unit. Lakes whose field cut is 1 are counted, but not fitted. The exponent
    is that of the density; the survival curve's is one less. With fewer than 50 lakes, nothing is
    fitted.

    Args:
        input: Lakes. Polygons, or a table of areas.
        area_field: Area field. By default polygons are measured, and a table's one field with area
            in its name is read.
        area_unit: Unit of the field. By default, and with m2, the field's name says it, as in
            area_km2 or Area (acres).
        compare: Compare with. More layers or tables, shown beside the first in the report.
        report: Report. The HTML file to write.
        surveyed_km2: Area surveyed (km²). For lakes per km². By default, the ground that Detect
            lakes observed, or else the lakes' convex hull.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        count: Number of lakes.
        total_area_m2: Total area (m²).
        median_m2: Median area (m²).
        lakes_per_km2: Lakes per km².
        cut_count: Number of lakes that are only partly seen.
        alpha: Power-law exponent.
        alpha_error: Standard error of the exponent.
        onset_m2: Onset of the power law (m²).
        tail_count: Number of lakes from the onset up.
        likelihood_ratio: Evidence against an exponential.
        p_value: p-value of that evidence.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def landcoveragreement(
    input: _Path | RasterInput,
    reference: _Path | RasterInput,
    boundary_pixels: int = 2,
    report: _Path | None = None,
    *,
    feedback: Feedback | None = None,
) -> Agreement:
    """Measure how well a class map from super-resolved imagery agrees with a reference map.

    Classify the super-resolved and the real fine imagery with the same classifier, and give both
    maps. You get the mean intersection over union, the pixel accuracy and the boundary F1, each
    from 0 to 1, and a report with each class's scores and the confusion matrix.

    The maps may have any grids and CRSs; they are compared on the reference's pixels. To learn
    what super-resolution adds, also run it on the map from the coarse imagery.

    Args:
        input: Class map. One band of whole class numbers.
        reference: Reference class map. The same ground, with the same class numbers.
        boundary_pixels: Boundary tolerance, in the reference's pixels. How far a boundary may lie
            from the other map's and still count as found.
        report: Report. The HTML file to write.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        miou: Mean intersection over union.
        pixel_accuracy: Pixel accuracy.
        boundary_f1: Boundary F1.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def radiometry(
    input: Iterable[_Path | RasterInput] | _Path | RasterInput,
    low_res: Iterable[_Path | RasterInput] | _Path | RasterInput,
    summary: _Path | None = None,
    report: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    *,
    feedback: Feedback | None = None,
) -> RadiometryResult:
    """Check that super-resolution kept each band's values.

    For each band it compares the histogram and the mean before and after, with the
    Kolmogorov-Smirnov test. With several scenes, Wilcoxon's signed-rank test says whether a
    band's mean moves the same way in all of them.

    Args:
        input: Super-resolved rasters. One for each scene.
        low_res: Low-resolution rasters. Their sources, in the same order.
        summary: Summary. The table to write.
        report: Report. The HTML file to write.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        bias_percent: Largest bias of a band's mean (per cent).
        ks_distance: Largest Kolmogorov-Smirnov distance.
        summary: Summary.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def selfcheck(
    input: _Path | RasterInput,
    model: Literal["fast", "best", "bicubic"] = "fast",
    model_file: _Path | None = None,
    scale: int = 4,
    strata: _Path | VectorInput | None = None,
    class_field: str | None = None,
    tile_size: float | None = None,
    red: int | None = None,
    nir: int | None = None,
    mtf: float = 0.3,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    output: _Path | None = None,
    summary: _Path | None = None,
    report: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    guide: _Path | RasterInput | None = None,
    guided: bool = True,
    *,
    feedback: Feedback | None = None,
) -> SelfcheckResult:
    """See what a model gains over bicubic on your own image, and where, with no reference.

    The image is made coarser, restored with the model and with bicubic interpolation, and both are
    scored against the image itself, by tile and by stratum.

    That round trip flatters the model. So the model also runs on a sample at the real scale, and
    the verdict is the gain to expect there, with a range. Bands that a guide sharpens are also
    scored by Wald's protocol, with SAM and ERGAS.

    Args:
        input: Input raster. The imagery you mean to sharpen.
        model: Model. fast and best are networks that ship with Finescale; best is a little more
            accurate, and takes longer. bicubic is plain interpolation.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        scale: Scale. How many times finer the pixels become. 1 brings the coarse bands of a scene
            such as Sentinel-2's to its finest grid.
        strata: Strata. The result of Stratify, or any polygons with a class field. By default, the
            input is stratified.
        class_field: Class field. By default, the fields of Stratify, or else the layer's one class
            field.
        tile_size: Tile size in metres. Rounded to whole pixels. By default 60 m, or 32 pixels where
            that is larger.
        red: Red band. By default, the band that its name or the sensor gives that role.
        nir: Near-infrared band. By default, the band that its name or the sensor gives that role.
        mtf: Sharpness of the sensor (MTF at Nyquist). 0.3 is typical of Landsat and Sentinel-2. Use
            0.64 for an image reduced by averaging.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        output: Scored tiles. The layer to write.
        summary: Summary. The table to write.
        report: Report. The HTML file to write.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        guide: Guide. A finer raster of the same ground, whose detail is used: in any CRS, bands and
            units, of any date, over all or part of the input. Where it is cloudy or differs, it is
            left out.
        guided: Take detail from finer bands. Coarse bands are first sharpened by the scene's finest
            bands or its pan band, and by any guide. Otherwise each band is enlarged by itself.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        gain_db: Expected gain over bicubic (dB).
        verdict: Verdict.
        output: Scored tiles.
        summary: Summary.
        report: Report.
        gain_low_db: Low end of the gain's range (dB).
        gain_high_db: High end of the gain's range (dB).
        round_trip_gain_db: Gain in the round trip (dB).
        guided_gain_db: Gain of the finest guided bands by Wald's protocol (dB).
        sam: SAM of those bands (radians).
        ergas: ERGAS of those bands.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def stratify(
    input: _Path | RasterInput,
    output: _Path,
    tiles: _Path | VectorInput | None = None,
    tile_size: float | None = None,
    red: int | None = None,
    nir: int | None = None,
    woody_ndvi: float = 0.5,
    min_patch: int | None = None,
    clusters: int = 3,
    texture_band: int | None = None,
    texture_distance: int | None = None,
    min_valid: float = 95.0,
    seed: int = 0,
    report: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    *,
    feedback: Feedback | None = None,
) -> StratifyResult:
    """Classify tiles by greenness, woody structure and texture.

    Each tile gets its mean NDVI and a quartile; the count, mean size and spread of its woody
    patches and a cluster; and its grey-level co-occurrence entropy and a quartile. Without a
    near-infrared band it gets texture only.

    Give the result to Evaluate or Self-check to see in which kinds of ground a model works.

    Args:
        input: Input raster. The finest imagery that you have.
        output: Strata. The layer to write.
        tiles: Tiles. Polygons to classify. By default, a grid.
        tile_size: Tile size in metres. Rounded to whole pixels. By default 60 m, or 32 pixels where
            that is larger.
        red: Red band. By default, the band that its name or the sensor gives that role.
        nir: Near-infrared band. By default, the band that its name or the sensor gives that role.
        woody_ndvi: NDVI of woody plants. Pixels above this are woody.
        min_patch: Smallest patch in pixels. By default 0.18 square metres, and at least one pixel.
        clusters: Structure classes. The report's elbow curve helps to choose.
        texture_band: Texture band. By default, the mean of the visible bands.
        texture_distance: Texture distance in pixels. How far apart the compared pixels lie. By
            default the nearest to 1 m, at least 1.
        min_valid: Least valid share of a tile, in per cent. Tiles with fewer valid pixels are left
            out.
        seed: Seed. It starts the clustering.
        report: Report. The HTML file to write.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Strata.
        count: Number of tiles.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def superresolve(
    input: _Path | RasterInput,
    output: _Path,
    model: Literal["fast", "best", "bicubic"] = "fast",
    model_file: _Path | None = None,
    scale: int = 4,
    bands: Iterable[int] | int | None = None,
    extent: Sequence[float] | None = None,
    conserve: bool = False,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    tile: int | None = None,
    cog: bool = False,
    class_map: _Path | None = None,
    error: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    guide: _Path | RasterInput | None = None,
    guided: bool = True,
    *,
    feedback: Feedback | None = None,
) -> SuperresolveResult:
    """Make a raster's pixels finer and its edges sharper.

    Any bands, data type and units work. The result keeps the input's extent, CRS, data type,
    band names and invalid pixels, and each band keeps its mean. Quality bands are carried over
    unchanged.

    Coarse bands, such as Sentinel-2's of 20 m, first take real detail from the scene's finest bands
    or its pan band. So can all bands, from a finer raster that is given as the guide.

    The added detail is a model's estimate, not a measurement.

    Args:
        input: Input raster. The imagery to sharpen.
        output: Super-resolved. The GeoTIFF to write.
        model: Model. fast and best are networks that ship with Finescale; best is a little more
            accurate, and takes longer. bicubic is plain interpolation.
        model_file: Model file. Used instead of the model above: a Finescale model, PyTorch weights
            such as Real-ESRGAN or SwinIR, or an ONNX file.
        scale: Scale. How many times finer the pixels become. 1 brings the coarse bands of a scene
            such as Sentinel-2's to its finest grid.
        bands: Bands. The bands to keep, in this order. All by default.
        extent: Extent. Only the pixels that this rectangle touches. They come out as in a full run.
        conserve: Keep each input pixel's mean. Each block of the result averages back to its input
            pixel. This gives up the deblurring.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        tile: Tile size. Input pixels per side that the model sees at once. It does not change the
            result.
        cog: Cloud-optimised GeoTIFF. Lay the file out for reading over the web. This takes longer.
        class_map: Class map. For a simsr model: the classes that it finds in the input, which are
            model-labelled.
        error: Expected error. For each pixel and band, how far the truth may be from the result: it
            is nearer than this nine times in ten.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        guide: Guide. A finer raster of the same ground, whose detail is used: in any CRS, bands and
            units, of any date, over all or part of the input. Where it is cloudy or differs, it is
            left out.
        guided: Take detail from finer bands. Coarse bands are first sharpened by the scene's finest
            bands or its pan band, and by any guide. Otherwise each band is enlarged by itself.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Raster.
        class_map: Class map.
        error: Expected error.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def tiles(
    input: _Path | RasterInput,
    output: _Path,
    tile_size: float | None = None,
    count: int | None = None,
    seed: int = 0,
    min_valid: float = 95.0,
    low_res: _Path | RasterInput | None = None,
    scale: int = 4,
    chips: _Path | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    *,
    feedback: Feedback | None = None,
) -> TilesResult:
    """Lay square tiles over a raster's valid ground, as a grid or at random.

    The grid starts at the top left corner and drops partial tiles. Random tiles may overlap.
    The same settings always give the same tiles and the same tile_id.

    It can also save each tile as a pair of small GeoTIFFs, fine and coarse, for training.

    Args:
        input: Input raster. The fine imagery.
        output: Tiles. The layer to write.
        tile_size: Tile size in metres. Rounded to whole pixels. By default 60 m, or 32 pixels where
            that is larger.
        count: Number of random tiles. Leave it out for a grid.
        seed: Seed. Another seed gives other random tiles.
        min_valid: Least valid share of a tile, in per cent. Tiles with fewer valid pixels are left
            out.
        low_res: Coarse raster for the chips. Another sensor's view of the same ground. By default,
            the input is degraded.
        scale: Scale. How many times coarser the degraded chips are.
        chips: Folder of chips. A new or empty folder. It gets hr/ID.tif and lr/ID.tif for each
            tile.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Tiles.
        count: Number of tiles.
        chips: Chips.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """

def train(
    input: Iterable[_Path | RasterInput] | _Path | RasterInput,
    output: _Path,
    low_res: Iterable[_Path | RasterInput] | _Path | RasterInput | None = None,
    architecture: Literal[
        "fast",
        "srcnn",
        "vdsr",
        "edsr",
        "srgan",
        "esrgan",
        "msrb",
        "simsr",
        "swinir",
        "hat",
        "realesrgan",
        "mambair",
        "mambairv2",
    ]
    | None = None,
    start_from: _Path | None = None,
    scale: int | None = None,
    minutes: float = 5.0,
    features: Literal["vgg19", "vgg16", "none"] = "vgg19",
    features_file: _Path | None = None,
    steps: int | None = None,
    recipe: Literal[
        "fast",
        "pixel",
        "grassland-srgan",
        "grassland-esrgan",
        "forest",
        "esrgan",
        "simsr",
        "swinir",
        "realesrgan",
        "lakes",
    ]
    | None = None,
    width: int | None = None,
    blocks: int | None = None,
    gam: bool = False,
    leave_out: Iterable[
        Literal[
            "ghost",
            "acon",
            "gam",
            "semantics",
            "directions",
            "chunks",
            "shift",
            "attention",
            "residual",
        ]
    ]
    | Literal[
        "ghost",
        "acon",
        "gam",
        "semantics",
        "directions",
        "chunks",
        "shift",
        "attention",
        "residual",
    ]
    | None = None,
    batch: int | None = None,
    rate: float | None = None,
    mtf: float = 0.3,
    seed: int = 0,
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto",
    report: _Path | None = None,
    land_cover: Iterable[_Path | RasterInput] | _Path | RasterInput | None = None,
    classes: int | None = None,
    block_size: int | None = None,
    corrupted: int | None = None,
    sensor: Literal[
        "auto",
        "sentinel2",
        "sentinel2-offset",
        "sentinel2-harmonized",
        "landsat9",
        "landsat8",
        "landsat7",
        "landsat5",
        "landsat4",
        "landsat5-mss",
        "landsat4-mss",
        "landsat3",
        "landsat2",
        "landsat1",
        "hls-l30",
        "hls-s30",
        "planetscope",
        "rapideye",
        "naip",
        "micasense",
        "micasense-dual",
        "dji-p4m",
        "dji-m3m",
        "other",
    ] = "auto",
    nodata: float | None = None,
    mask: _Path | RasterInput | VectorInput | None = None,
    bands: Iterable[int] | int | None = None,
    degradation: Literal["sensor", "bicubic"] | None = None,
    test: _Path | RasterInput | None = None,
    *,
    feedback: Feedback | None = None,
) -> TrainResult:
    """Adapt a model to your imagery, or train one of the papers' networks.

    Given only imagery, it fine-tunes the model fast for five minutes, and says whether that
    helped. Choose an architecture to train from scratch, which takes far longer.

    It learns to restore the imagery from a degraded copy, or from a coarser sensor's view of the
    same ground. A fifth of the ground is held back to validate it against bicubic interpolation.
    Fill, flagged clouds and bands that were repeated from coarser pixels are not trained on.

    A folder of plain pictures may have a subfolder for each class. A fifth of each class is held
    back, and the report scores it class by class.

    The best weights are saved as it goes. After a cancel they are kept, and running it again
    with the same settings resumes. The model then appears in the model lists.

    Args:
        input: Fine imagery. Rasters, folders of them, or folders of pictures.
        output: Model. The model file to write.
        low_res: Coarse imagery from another sensor. One raster for all the fine ones, or one for
            each, in the same order.
        architecture: Architecture to train from scratch. Leave it out to fine-tune.
        start_from: Model to fine-tune. fast, best, guided or a model made by Finescale. By default
            fast, if no architecture is chosen.
        scale: Scale. How many times finer the pixels become. By default 4, or the scale of the
            model to start from, or as much of 4 as the two sensors allow.
        minutes: Minutes of training. Reading and the report come on top.
        features: Perceptual features. The pretrained network behind the perceptual loss of the GANs
            and of simsr. It is downloaded once, about 560 MB. With none, that loss is left out.
        features_file: File of perceptual features. That network's model.safetensors, instead of
            downloading it.
        steps: Steps. For each network, instead of minutes. It makes a run repeatable.
        recipe: Recipe. The losses, optimisers and schedule. By default, those of the architecture's
            paper. lakes also sets the network: the Landsat lakes paper's ESRGAN, at a scale of 10.
        width: Width. Channels in each layer. By default, as published.
        blocks: Depth. Residual blocks. By default, as published.
        gam: Add global attention (GAM). To vdsr, edsr or srgan.
        leave_out: Parts to leave out. For ablations. Of the recipe forest: Ghost convolutions,
            Meta-ACONC or GAM. Of simsr: its semantics, all scan directions but one, its geographic
            chunks, its Omni-Shift or its channel attention. Of the others but fast and vdsr: the
            residual over bicubic, which their papers do not have.
        batch: Batch size. Patches in each step. By default, the recipe's.
        rate: Learning rate. By default the recipe's, or a quarter of that when fine-tuning.
        mtf: Sharpness of the simulated sensor (MTF at Nyquist). As in Degrade. 0.3 is typical of
            Landsat and Sentinel-2.
        seed: Seed. It sets the split, the first weights and the patches.
        device: Device. Where the network runs. auto takes CUDA, then Apple's MPS, then the CPU.
        report: Report. The HTML file to write.
        land_cover: Land cover, for simsr. Class codes for its head to learn: one raster for all the
            fine ones, or one for each. Without it, the head learns spectral clusters.
        classes: Spectral clusters, for simsr. By default 5.
        block_size: Block size, for simsr. The side of the blocks that regions are made of. By
            default 8.
        corrupted: Corrupted labels (%), for simsr. For ablations: the share of pixels that get a
            wrong class, in training and in use.
        sensor: Sensor. What took the imagery, which says what its bands are and how its values
            become reflectance. auto finds it from names, metadata and values; other assumes
            nothing.
        nodata: Nodata value. A stored value that is no measurement, beside the file's own nodata
            value. By default, untagged fill is found from the values.
        mask: Mask of what to leave out. Polygons, or a raster that is not 0, over the ground to
            leave out, such as clouds. A quality raster, such as SCL, QA_PIXEL or UDM2, is read by
            its own codes.
        bands: Bands. The bands to use. All by default. Other band numbers still count the input's
            bands.
        degradation: Degradation. How the coarse images are made: as a sensor of that MTF would see
            them, or by bicubic resampling, as in the papers. By default bicubic for folders of
            pictures and for the model of the recipe lakes, unless MTF is changed.
        test: Test pictures. For a folder of pictures: another one to test on, instead of a fifth of
            each class.
        feedback: Receives progress and messages, and can cancel the job.

    Returns:
        output: Model.
        psnr: PSNR (dB).
        gain_db: Gain over bicubic (dB).
        improvement_db: Gain over the starting weights (dB).
        steps: Steps trained.
        dropped: Badly matched pairs dropped.
        verdict: Verdict.
        report: Report.

    Raises:
        FinescaleError: An input or a parameter is wrong, or the job was cancelled.
    """
