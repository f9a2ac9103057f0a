"""The router's tables."""

from importlib.resources import files

from exchange8.domain.routes import LIVE_LEGS, LIVE_ROUTES
from exchange8.router.core import config_rows as configured
from exchange8.router.core import rows
from exchange8.router.core.parked import ParkedPage
from exchange8.runtime.migrate import FIX_MIGRATIONS, WRITER_MIGRATIONS, Migrations
from exchange8.runtime.tables import FIX_TABLES, Schema, Table, Write

ORDER = "order_id"  # all that belongs to an order is fetched together
ORDER_TABLES = (
    Table(
        "routed_order", rows.Order, (ORDER,), Write.UPSERT, found_by=ORDER, live_states=LIVE_ROUTES
    ),
    Table("route_receipt", rows.Receipt, (ORDER,), found_by=ORDER),
    Table(
        "routed_leg",
        rows.Leg,
        (ORDER, "leg_seq"),
        Write.UPSERT,
        found_by=ORDER,
        live_states=LIVE_LEGS,
    ),
    Table("routing_trade", rows.Trade, (ORDER, "leg_seq", "exec_id"), found_by=ORDER),
    Table("routing_trade_amend", rows.Amendment, (ORDER, "amend_seq"), found_by=ORDER),
)

SCHEMA = Schema(
    "sor",
    (
        *FIX_TABLES,
        *ORDER_TABLES,
        Table("early_amendment", rows.EarlyAmendment, (ORDER, "seq"), found_by=ORDER),
        Table("fill_attestation", rows.Attestation, (ORDER, "seq"), found_by=ORDER),
        Table(
            "drop_copy",
            rows.DropCopy,
            ("session", "cl_ord_id", "exec_id"),
            Write.ONCE,
            found_by=ORDER,
        ),
        Table("routing_decision", rows.Decision, (ORDER, "seq")),
        Table("route_end", rows.RouteEnd, (ORDER,), Write.ONCE),
        Table(
            "routing_control",
            rows.Control,
            ("kind", "scope", "source"),
            Write.UPSERT,
            resident=True,
        ),
        Table(
            "reported_charge",
            rows.ReportedCharge,
            ("mic", "symbol", "liquidity"),
            Write.UPSERT,
            resident=True,
        ),
        Table("book_placement", rows.Placement, ("symbol",), Write.UPSERT, resident=True),
        Table("parked_page", ParkedPage, ("symbol", "page"), Write.UPSERT, resident=True),
        Table("applied_config", configured.AppliedConfig, ("name",), Write.UPSERT, resident=True),
        Table("routing_token", configured.TokenRow, ("version", "token"), Write.ONCE),
        Table("routing_option", configured.OptionRow, ("version", "type", "code"), Write.ONCE),
        Table("routing_connection", configured.ConnectionRow, ("version", "session"), Write.ONCE),
        Table("market_slice", configured.SliceRow, ("version", "mic", "slice"), Write.ONCE),
        Table(
            "trade_venue_charge",
            configured.ChargeRow,
            ("version", "mic", "market", "price_low"),
            Write.ONCE,
        ),
    ),
)

MIGRATIONS = Migrations(
    SCHEMA.name,
    (WRITER_MIGRATIONS, FIX_MIGRATIONS, files("exchange8.router") / "migrations"),
    SCHEMA,
)
