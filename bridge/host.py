"""What QGIS passes on to subprocesses and downloads: variables, proxy and certificates."""

from __future__ import annotations

from urllib.parse import quote, urlsplit

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import (
    QNetworkProxy,
    QNetworkProxyFactory,
    QNetworkProxyQuery,
    QSslConfiguration,
)

from .children import environment_without


def clean_environment() -> dict[str, str]:
    """Return the environment variables that the engine and its installer run with."""
    return environment_without(QgsApplication.prefixPath())


def proxy_address() -> str | None:
    """Return the URL of the HTTP proxy that is set in QGIS, with its login; None if none is."""
    return _address(QgsNetworkAccessManager.instance().fallbackProxy())


def system_proxy_address(url: str) -> str | None:
    """Return the URL of the HTTP proxy that the system takes to reach `url`; None if none.

    Unlike Python, Qt runs the configuration script (PAC) that many offices use.
    """
    proxies = QNetworkProxyFactory.systemProxyForQuery(QNetworkProxyQuery(QUrl(url)))
    return _address(proxies[0]) if proxies else None


def hosts_without_proxy() -> list[str]:
    """Return the hosts of the URLs that QGIS's settings exempt from the proxy."""
    urls = filter(None, QgsNetworkAccessManager.instance().noProxyList())
    return [urlsplit(url).hostname or url for url in urls]


def system_certificates() -> list[bytes]:
    """Return the system's certificate authorities as DER. Python cannot read macOS's keychain."""
    return [bytes(each.toDer()) for each in QSslConfiguration.systemCaCertificates()]


def _address(proxy: QNetworkProxy) -> str | None:
    http = (QNetworkProxy.ProxyType.HttpProxy, QNetworkProxy.ProxyType.HttpCachingProxy)
    if proxy.type() not in http or not proxy.hostName():
        return None
    login = f"{quote(proxy.user(), '')}:{quote(proxy.password(), '')}@" if proxy.user() else ""
    return f"http://{login}{proxy.hostName()}:{proxy.port()}"
