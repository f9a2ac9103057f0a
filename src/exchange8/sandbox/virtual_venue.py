"""A venue on a virtual clock, for backtests and tests."""

from collections.abc import Collection

from exchange8.domain.instruments import Instrument
from exchange8.runtime.virtual import Host, World
from exchange8.sandbox.specs import VenueSpec
from exchange8.sandbox.tape import Tape
from exchange8.sandbox.venue import Publish, venue_core
from exchange8.sandbox.venue_inputs import VenueInput
from exchange8.sandbox.venue_records import VENUE_SCHEMA, Records


class VirtualVenue(Host[VenueInput]):
    """It is running once it is made. The venues of one market share a tape."""

    def __init__(
        self,
        world: World,
        spec: VenueSpec,
        instruments: Collection[Instrument],
        tape: Tape,
        publish: Publish = lambda quote: None,
    ) -> None:
        super().__init__(
            world, VENUE_SCHEMA, lambda: venue_core(spec, instruments, tape, publish, self.wake)
        )
        self.spec = spec
        self.records = Records(self.data)
        self.start()
