"""The runner of `detectlakes`, and the choice of its method."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path, PurePath

from ...base.errors import FinescaleError, Message
from ...base.feedback import Feedback, ForwardingFeedback
from ...base.version import version
from ...io.geotiff.writer import write_geotiff
from ...io.vector.features import Features, write_features
from ...jobs.imagery import SceneOptions
from ...jobs.lakes import AUTO, Detection, DetectLakes
from ...models.catalogue import load_model
from ...raster.base import Cropped, Raster
from ...raster.geodesy import pixel_size_metres
from ...raster.windows import Window
from ...sources.guides import Guides, open_guides
from ...sources.preflight import check_not_input
from ...sources.roles import find_band
from ...sources.scene import Scene, open_scene
from ...superres.enlargement import EnlargeOptions, ModelLoader, enlarge
from ..clipping import ClipLayers
from ..inventory import ESTIMATE_NOTE
from .lone_band import is_lone_band, suits_water_model
from .mapper import LakeMapper
from .modelled import ModelledWater
from .sample import NoValidPixelsError
from .threshold import water_histogram
from .water_index import WaterIndex
from .water_mask import ThresholdedWater

_THRESHOLD_SHARE = 0.05
_MAX_MODELLED_METRES = 100
"""The water model has seen no pixels this coarse, so they are thresholded."""

Superresolver = Callable[[Raster], Raster]


def detect_lakes(
    job: DetectLakes,
    feedback: Feedback,
    tags: Mapping[str, str] | None = None,
    window: Window | None = None,
    guided: bool = True,
    load: ModelLoader = load_model,
) -> Detection:
    """Map the lakes of INPUT, write any OUTPUT and WATER, and return the paths and totals.

    A batch passes `tags` for the layer's metadata, a `window` of input pixels, its GUIDED, and what
    returns its loaded model.
    """
    with ExitStack() as stack:
        scene = stack.enter_context(open_scene(job.input, feedback, SceneOptions.of(job)))
        given, job = job, _suited_to_model_file(job, scene)
        if job.bands != given.bands:
            reopened = open_scene(job.input, feedback, SceneOptions.of(job), earlier=scene)
            scene = stack.enter_context(reopened)

        def superresolve(_: Raster) -> Raster:
            guides = stack.enter_context(open_guides(job.input, scene, feedback, guided=guided))
            if guides.files:
                check_not_input(job, filter(None, [job.water]), guides.files)
            return enlarge(guides, _enlarge_options(job)._replace(guided=guided), feedback, load)

        mapper = prepare_mapper(scene, job, feedback, window, superresolve)
        method = mapper.method
        if isinstance(method, ThresholdedWater):
            threshold: float | None = method.threshold
            rule = f"{method.index.name} {threshold:g}"
        else:
            threshold, rule = _papers_threshold(scene, job, feedback), AUTO
        tags = {**_metadata(method.raster, rule, job), **(tags or {})}
        with closing(mapper.batches((_THRESHOLD_SHARE, 0.5 if job.water else 0.95))) as batches:
            layers = _then_write_water(batches, mapper, job, feedback)
            output = job.output and write_features(layers, job.output, feedback, metadata=tags)
            for _ in layers:
                pass  # With no output, the lakes are only counted.
    feedback.progress(1, "Mapping lakes")
    if not mapper.observed_share:
        masks = f"is masked by {' and '.join(scene.masks)}" if scene.masks else "is cloud or nodata"
        feedback.warn(f"All of {scene.label} {masks}, so no lakes were mapped.")
    note = f" {ESTIMATE_NOTE}" if method.is_estimate else ""
    seen = f"{mapper.observed_share:.0%} of the ground was seen"
    feedback.info(f"Lakes found: {mapper.count:,}, with {mapper.area_m2:,.0f} m²; {seen}.{note}")
    totals = mapper.area_m2, mapper.observed_share
    return Detection(output, threshold, mapper.count, job.water, *totals)


def _suited_to_model_file(job: DetectLakes, scene: Raster) -> DetectLakes:
    """Return the job with the SCALE and the BANDS that its MODEL_FILE takes, where it has none."""
    if not job.model_file:
        return job
    from ...models.modelfile import stated_scale_and_bands

    scale, roles = stated_scale_and_bands(Path(job.model_file))
    job = replace(job, scale=job.scale or scale)
    if job.bands or not 1 < len(roles) < len(scene.data_bands):
        return job
    given = {"nir": job.nir, "green": job.green, "swir16": job.swir}
    found = [find_band(scene, role, given.get(role)) for role in roles]
    numbers = tuple(index + 1 for index in found if index is not None)
    return replace(job, bands=numbers) if len(set(numbers)) == len(roles) else job


def prepare_mapper(
    scene: Raster,
    job: DetectLakes,
    feedback: Feedback,
    window: Window | None = None,
    superresolve: Superresolver | None = None,
) -> LakeMapper:
    """Return what maps the water and the lakes of `scene` with a job's settings.

    The job's INPUT and outputs are not used. `window`, in the scene's pixels, limits the ground
    as ROI does. `superresolve` enlarges the scene, for callers that have its model or its guides.
    """
    method: ModelledWater | ThresholdedWater
    if uses_water_model(scene, job):
        method = modelled_water(scene, job, feedback, superresolve)
        feedback.info(f"Water is told by {method.description}.")
    else:
        name = "nir" if job.index == AUTO else job.index
        native = WaterIndex.of(scene, name, job.nir, job.green, job.swir)
        index = replace(native, raster=_superresolved_if_asked(scene, job, feedback, superresolve))
        method = ThresholdedWater(index, 0.0)
    clip = ClipLayers(job.exclude, job.exclude_width, job.roi)
    window = window and window.finer(method.raster.grid.width // scene.grid.width)
    mapper = LakeMapper(method, job.closing, job.min_area, feedback, clip, window)
    # The mapper has refused bad settings by now, before any pixel is read.
    if isinstance(method, ThresholdedWater):
        method.threshold, method.has_water = _threshold(scene, native, job, feedback)
    return mapper


def uses_water_model(scene: Raster, job: DetectLakes) -> bool:
    """Tell whether a job's water comes from the model, and not from a threshold."""
    if job.index != AUTO or job.threshold is not None:
        return False
    has_nir = is_lone_band(scene) or find_band(scene, "nir", job.nir) is not None
    if has_nir and min(pixel_size_metres(scene)) > _MAX_MODELLED_METRES:
        return False
    return not is_lone_band(scene) or suits_water_model(scene)


def modelled_water(
    scene: Raster, job: DetectLakes, feedback: Feedback, superresolve: Superresolver | None = None
) -> ModelledWater:
    """Return the water model on the job's bands.

    It draws shores inside the pixel by itself, better than from the imagery of `fast`. So only
    another model super-resolves first.
    """
    numbers = {"nir": job.nir, "green": job.green, "swir16": job.swir}
    given = {role: find_band(scene, role, number) for role, number in numbers.items() if number}
    roles = {role: index for role, index in given.items() if index is not None}
    if is_lone_band(scene):
        roles = {"nir": scene.data_bands[0]}
    if job.model in (None, "fast") and not job.model_file:
        return ModelledWater(scene, roles, job.device, job.enlargement)
    return ModelledWater(
        _superresolved_if_asked(scene, job, feedback, superresolve), roles, job.device
    )


def _superresolved_if_asked(
    scene: Raster, job: DetectLakes, feedback: Feedback, superresolve: Superresolver | None
) -> Raster:
    if not (job.model or job.scale or job.model_file):
        return scene
    options = _enlarge_options(job)
    name = PurePath(job.model_file).name if job.model_file else options.model
    feedback.info(f"Super-resolving by {options.scale} with {name}.")
    return superresolve(scene) if superresolve else enlarge(Guides.of(scene), options, feedback)


def _enlarge_options(job: DetectLakes) -> EnlargeOptions:
    return EnlargeOptions(job.enlargement, job.model or "fast", job.model_file, job.device)


def _threshold(
    scene: Raster, index: WaterIndex, job: DetectLakes, feedback: Feedback
) -> tuple[float, bool]:
    """Return the threshold, and whether there can be any water."""
    threshold = job.threshold
    if threshold is None:
        try:
            histogram = water_histogram(index, feedback, (0, _THRESHOLD_SHARE))
        except NoValidPixelsError:
            if not (isinstance(scene, Scene) and scene.masks):
                raise
            return 0.0, False
        threshold = histogram.threshold
        if not histogram.has_water:
            text = (
                "Nothing in {} stands out from land as water does, so no lakes were mapped; "
                "if there are some, give {THRESHOLD}."
            )
            feedback.warn(Message(text, scene.label))
            return threshold, False
    elif index.name != "nir" and not index.is_stored and abs(threshold) > 1:
        raise FinescaleError(
            f"{index.name.upper()} runs from -1 to 1, so a THRESHOLD of {threshold:g} "
            "cannot apply; give one in that range, or none."
        )
    side = "below" if index.name == "nir" else "above"
    feedback.info(f"Water is where {index.name.upper()} is {side} {threshold:g}.")
    return threshold, True


def _papers_threshold(scene: Raster, job: DetectLakes, feedback: Feedback) -> float | None:
    """Return the threshold that INDEX=nir would take, for later steps; None if there is none."""
    with suppress(FinescaleError):
        index = WaterIndex.of(scene, "nir", job.nir, job.green)
        return water_histogram(index, feedback, (0, _THRESHOLD_SHARE)).threshold
    feedback.check()
    return None


def _then_write_water(
    batches: Iterator[Features], mapper: LakeMapper, job: DetectLakes, feedback: Feedback
) -> Iterator[Features]:
    """Yield the lakes, and write WATER before their layer is final: if it fails, neither stays."""
    yield from batches
    if job.water:
        water = mapper.water
        window = mapper.window.finer(water.grid.width // mapper.method.raster.grid.width)
        later = ForwardingFeedback(feedback, (0.5, 0.95))
        write_geotiff(Cropped(water, window), job.water, later, "Writing the water fraction")


def _metadata(raster: Raster, rule: str, job: DetectLakes) -> dict[str, str]:
    return {
        **{key: text for key, text in raster.tags.items() if "FINESCALE_" in key},
        "FINESCALE_LAKES_FROM": raster.label,
        "FINESCALE_THRESHOLD": rule,
        "FINESCALE_CLOSING_M": f"{job.closing:g}",
        "FINESCALE_VERSION": version(),
    }
