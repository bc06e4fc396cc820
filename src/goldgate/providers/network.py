"""The proxy and the certificates that the environment names."""

import os
import ssl
from urllib.parse import urlsplit

from goldgate.errors import Refused
from goldgate.system.redaction import protect_url

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: str) -> str | None:
    """The proxy for this URL, by HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY."""
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    host = parts.hostname or ""
    if not proxy or proxy_bypass(host) or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    if _in_listed_network(host, proxies.get("no", "")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    protect_url(proxy)
    if not proxy.lower().startswith(("http://", "https://")):
        raise Refused(
            f"the proxy {proxy} is not an HTTP proxy; "
            f"name one in {parts.scheme.upper()}_PROXY, or add {host} to NO_PROXY"
        )
    return proxy


def _in_listed_network(host: str, no_proxy: str) -> bool:
    """The standard library reads names in NO_PROXY, but not ranges such as 10.0.0.0/8."""
    from ipaddress import ip_address, ip_network

    for entry in no_proxy.split(","):
        try:
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
        except ValueError:
            continue
    return False


def trusted_certificates() -> ssl.SSLContext:
    """The system's certificates, and those that variables name."""
    import truststore  # On macOS, python.org's build of Python does not read the system's.

    bundles = {os.environ[name]: name for name in _BUNDLE_VARIABLES if os.environ.get(name)}
    context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if folder := os.environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(capath=folder)
    for path, name in bundles.items():
        try:
            context.load_verify_locations(path)
        except OSError as error:
            raise Refused(
                f"{name} names {path}, which holds no certificates ({error.strerror}); "
                "point it at a PEM file, or unset it"
            ) from error
    return context
