"""Who sent a request. A token that has been seen costs no query and no signature check."""

from ssl import SSLObject
from weakref import WeakKeyDictionary

from aiohttp import web

from exchange8.access.tokens import (
    KEY_FILE,
    ForeignToken,
    Principal,
    in_date,
    thumbprint,
    unauthenticated,
)
from exchange8.api.backend import Deployment
from exchange8.api.credentials import token_of
from exchange8.domain.errors import Code, Refusal

_OF_A_PROXY = ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via")

_thumbprints: WeakKeyDictionary[SSLObject, str] = WeakKeyDictionary()


async def authenticate(deployment: Deployment, request: web.Request) -> Principal:
    issuer, token = deployment.issuer, token_of(deployment, request)
    try:
        principal = in_date(await issuer.bearer(token), deployment.home.clock(), issuer.url)
    except ForeignToken:
        if KEY_FILE in deployment.mesh.odd_files:  # another node may well take it
            raise Refusal(Code.UNAVAILABLE, deployment.mesh.odd_keys) from None
        raise
    if why := deployment.revocations.against(principal):
        raise unauthenticated(why, issuer.url)
    if principal.certificate:
        _check_binding(principal, request)
    elif principal.service and _beyond_loopback(deployment, request):
        cure = (
            f"have {issuer.url} issue it with the claim cnf.x5t#S256"
            if issuer.url
            else "get one with `exchange8 token --certificate FILE`"
        )
        why = "beyond loopback, a service's token must be bound to its certificate"
        raise Refusal(Code.UNAUTHENTICATED, f"{why}; {cure}")
    return principal


def _beyond_loopback(deployment: Deployment, request: web.Request) -> bool:
    """Not by the peer's address: behind a proxy on this machine, the whole world has ours.

    Anyone can forge a proxy's header, but only to be held to the stricter rule.
    """
    return deployment.exposed or any(map(request.headers.__contains__, _OF_A_PROXY))


def _check_binding(principal: Principal, request: web.Request) -> None:
    presented = _presented(request)
    if not presented:
        raise Refusal(
            Code.UNAUTHENTICATED,
            "the token is bound to a certificate, and none was presented; connect over TLS with "
            "it, to a node whose [api] has a client_ca",
        )
    if presented != principal.certificate:
        why = "the token is bound to another certificate than this connection's"
        raise Refusal(Code.UNAUTHENTICATED, f"{why}; present that one, or get a token for this")


def _presented(request: web.Request) -> str:
    if (connection := request.get_extra_info("ssl_object")) is None:
        return ""
    if (known := _thumbprints.get(connection)) is None:
        certificate = connection.getpeercert(binary_form=True)
        known = _thumbprints[connection] = thumbprint(certificate) if certificate else ""
    return known
