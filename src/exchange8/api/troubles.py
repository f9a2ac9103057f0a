"""What is wrong with a node's parts just now, for the alerts that tell operators."""

from typing import cast

from msgspec import Struct

from exchange8.api.backend import CLEARING, Backend
from exchange8.clearing.office import Office
from exchange8.domain.errors import Refusal
from exchange8.peers.member import Member

_PATIENCE_S = 1


class _ProviderTroubles(Struct):
    """What one node asks of clearing's."""


def tell_of_providers(member: Member, office: Office) -> None:
    async def answer(_: _ProviderTroubles) -> object:
        return office.troubles

    member.handlers[_ProviderTroubles] = answer


async def provider_troubles(backend: Backend) -> dict[str, str]:
    """Why, by role. Only clearing's node calls the providers, so only it knows."""
    if backend.clearing is None:
        return {}
    member, environment = backend.member, backend.reference.config.environment
    if member.runs(CLEARING) or (peer := member.holder(CLEARING)) is None:
        return {str(role): why for role, why in backend.clearing.office.troubles.items()}
    try:
        answer = await peer.ask(environment, _ProviderTroubles(), patience_s=_PATIENCE_S)
        return cast(dict[str, str], answer)
    except Refusal:
        return dict.fromkeys(backend.clearing.addresses, "clearing's node has not said how it is")


async def troubles_of(backend: Backend) -> dict[str, str] | None:
    """Why, by part. None if another node leads."""
    router = backend.router
    if not router.running.is_set():  # its node reports for all
        passive = router.trouble.startswith("passive") or router.writer.elsewhere
        return None if passive else {"writer sor": router.trouble or "starting"}
    troubles = {f"writer {each.name}": each.trouble for each in backend.authorities}
    troubles |= {f"the {role}": why for role, why in (await provider_troubles(backend)).items()}
    if backend.bus and backend.reference.config.bus.destinations:
        try:
            status = await backend.bus.status()
            troubles |= {f"bus {each.destination}": each.trouble for each in status.destinations}
        except Refusal as refusal:
            troubles["the bus"] = refusal.detail
    return {part: why for part, why in troubles.items() if why}
