"""The installer's jobs, with the profile, proxy and certificates of QGIS."""

from __future__ import annotations

import sys
from dataclasses import replace

from ..core.base.feedback import Feedback
from ..core.jobs.engine import BundleEngine, BundleResult, EngineResult, RemovalResult, SetupEngine
from ..resources import tr
from . import host, locate, workers
from .installer.build import Installer
from .installer.sources import find_sources

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def set_up(job: SetupEngine, feedback: Feedback) -> EngineResult:
    """Build a new engine and switch to it. On any failure the earlier one stays in use."""
    result = _installer(job.index_url, feedback).set_up(job, workers.release_engine)
    if locate.configured_python():
        text = tr("Finescale keeps using {} until FINESCALE_PYTHON and the setting are clear.")
        feedback.warn(text.format(locate.configured_python()))
    return result


def make_bundle(job: BundleEngine, feedback: Feedback) -> BundleResult:
    """Write the offline bundle for the job's system."""
    return _installer(job.index_url, feedback).make_bundle(job)


def remove() -> RemovalResult:
    """End the engine's processes, delete it and its downloads, and return whether it existed."""
    home = locate.engine_home()
    existed = home.current() is not None
    workers.release_engine(cancel_jobs=True)
    home.remove()
    return RemovalResult(existed)


def _installer(index_url: str | None, feedback: Feedback) -> Installer:
    environment = host.clean_environment()
    certificates = host.system_certificates() if sys.platform == "darwin" else []
    proxy, direct = host.proxy_address(), host.hosts_without_proxy()
    sources = find_sources(environment, index_url, proxy, direct, certificates)
    has_variable = any(name.lower() in _PROXY_VARIABLES for name in environment)
    if sources.indexes and not (sources.proxy or has_variable):
        sources = replace(sources, proxy=host.system_proxy_address(sources.indexes[0]) or "")
    return Installer(locate.engine_home(), sources, environment, feedback)
