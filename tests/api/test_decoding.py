import gzip
import json

import pytest
from msgspec.structs import replace

from exchange8.api.app import ENDPOINTS
from exchange8.domain.config import Limits
from tests.api.desk import client_order, order


def with_literal(field, literal):
    """An order's JSON, with one value written exactly like this."""
    return json.dumps(order(**{field: "HERE"})).replace('"HERE"', literal)


async def test_json_numbers_are_read_exactly(desk):
    body = with_literal("limit_price", "9.9").replace('"500"', "5e2")
    route = (await desk.send("POST", "/v1/routes", body)).body
    assert (route["quantity"], route["limit_price"]) == ("500", "9.90")
    # As a float, this is the same number as 10.01.
    answer = await desk.send(
        "POST", "/v1/routes", with_literal("limit_price", "10.01" + "0" * 18 + "1")
    )
    assert answer.refusal == (422, "request_invalid")
    assert "more than 8 decimal places" in answer.body["detail"]


async def test_a_field_at_fault_is_named_with_what_it_should_be(desk):
    incomplete = {name: value for name, value in order().items() if name != "symbol"}
    for body, detail in (
        (order(time_in_forse="ioc"), "time_in_forse: unknown field; did you mean time_in_force?"),
        (
            order(markers={"traderid": "T"}),
            "markers.traderid: unknown field; did you mean trader_id?",
        ),
        (incomplete, "symbol: this field is required"),
        (order(side="BUY"), "side: must be one of buy, sell, sell_short"),
        (order(quantity="1,000"), "quantity: must be a number, like 1234.5"),
        (order(quantity=True), "quantity: must be a number, like 1234.5"),
        (order("A-1"), "order_id: expected up to 14 letters, digits and underscores"),
        (order("A1\n"), "order_id: expected up to 14 letters, digits and underscores"),
        (order(account="a\x00b"), "account: expected 1 to 64 printable ASCII characters"),
        (order(symbol="ABC\x0154=2"), "symbol: expected 1 to 64 printable ASCII characters"),
        (order(markers={"client_id": "a\x01"}), "markers.client_id: expected 1 to 64 printable"),
        (order(not_after="2030-01-01T00:00:00"), "not_after: expected `datetime` with a timezone"),
        ([order()], "body: expected `object`, got `array`"),
    ):
        answer = await desk.send("POST", "/v1/routes", body)
        assert answer.refusal == (422, "request_invalid"), detail
        assert answer.body["detail"].startswith(detail)
    await desk.assert_untouched()


async def test_what_is_no_ordinary_number_is_refused(desk):
    quoted = ['"NaN"', '"sNaN"', '"Infinity"', '"-inf"', '""', '"1e999999999999999999999"']
    bare = ["1e400", "1e-400", "1e999999999", "1e999999999999999999999", "9" * 5000, "null"]
    for field in "quantity", "limit_price":
        for literal in *quoted, *bare:
            answer = await desk.send("POST", "/v1/routes", with_literal(field, literal))
            assert answer.refusal == (422, "request_invalid"), literal
    await desk.assert_untouched()


async def test_what_is_not_json_is_refused_as_that(desk):
    for body in (
        with_literal("quantity", "NaN"),
        with_literal("account", '"\\ud800"'),
        with_literal("account", '"é"').encode("latin-1"),
        json.dumps(order())[:-1],
        json.dumps(order()) * 2,
        "order_id=A1&symbol=ABC",
    ):
        answer = await desk.send("POST", "/v1/routes", body)
        assert answer.refusal == (400, "request_malformed"), body
    await desk.assert_untouched()


async def test_a_body_past_a_limit_is_refused_by_the_limits_name(desk):
    large = json.dumps(order()).encode() + b" " * (1 << 20)

    async def in_chunks():
        yield large

    for body, headers in (in_chunks(), None), (gzip.compress(large), {"Content-Encoding": "gzip"}):
        answer = await desk.send("POST", "/v1/routes", body, headers=headers)
        assert answer.refusal == (413, "request_too_large")
        assert "http_body_bytes" in answer.body["detail"]
    for opening in "[", '{"markers":':
        answer = await desk.send("POST", "/v1/routes", opening * 50_000)
        assert answer.refusal == (400, "request_malformed")
        assert "json_depth" in answer.body["detail"]
    await desk.assert_untouched()


async def test_the_limits_are_the_configured_ones(desk_with):
    limits = Limits(http_body_bytes=200, page_rows=2)
    async with desk_with(lambda config: replace(config, limits=limits)) as desk:
        answer = await desk.send("POST", "/v1/routes", json.dumps(order()) + " " * 200)
        assert answer.refusal == (413, "request_too_large")
        for number in range(3):
            await desk.rest(f"A{number}")
        assert len((await desk.get("/v1/routes"))["items"]) == 2
        answer = await desk.send("GET", "/v1/routes?limit=3")
        assert answer.body["detail"] == "limit: a page has at most 2 rows (page_rows)"


async def test_a_path_that_is_asked_for_again_takes_nothing_from_the_last_request(desk):
    for _ in range(2):
        assert (await desk.send("GET", "/v1/quotes?symbol=ABC")).status == 200
        assert (await desk.send("GET", "/v1/quotes")).refusal == (422, "request_invalid")
        assert (await desk.send("GET", "/v1/routes")).status == 200
        assert (await desk.send("GET", "/v1/routes?limit=0")).refusal == (422, "request_invalid")
        assert (await desk.send("PUT", "/v1/routes")).refusal == (405, "method_not_allowed")


async def test_a_parameter_at_fault_is_named(desk):
    for path, detail in {
        "/v1/routes?status=filled": "status: unknown field; did you mean state?",
        "/v1/routes?state=open": "state: must be one of working, ",
        "/v1/routes?state=filled&state=killed": "a parameter is given twice",
        "/v1/routes?limit=0": "limit: ",
        "/v1/routes?limit=1001": "limit: a page has at most 1000 rows",
        "/v1/routes?cursor=garbage": "cursor: ",
        "/v1/routes?cursor=%FF%00": "cursor: ",
        "/v1/routes/A%00": "order_id: ",
        "/v1/admin/legs?mic=%00": "mic: ",
        "/v1/breaks?resolved=perhaps": "resolved: ",
        "/v1/quotes": "symbol: this field is required",
    }.items():
        answer = await desk.send("GET", path)
        assert answer.refusal == (422, "request_invalid"), path
        assert answer.body["detail"].startswith(detail)


JSON_COLUMNS = """
    SELECT attrelid::regclass::text, quote_ident(attname) FROM pg_attribute
    WHERE atttypid = 'json'::regtype AND attrelid IN (
        SELECT attrelid FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE attname = 'env_id' AND relkind = 'r')"""


@pytest.mark.slow
async def test_no_odd_value_in_any_field_of_any_body_fails_the_node_or_a_later_query(desk):
    await desk.place(limit_price="9.90", strategy="001000100")
    await desk.route("A1", "returned")
    await desk.place("F1")
    quote = {"venue": "XTSE", "symbol": "XYZ", "bid": 1, "bid_size": 1, "ask": 2, "ask_size": 1}
    await desk.open_account(cash="900000000")
    resting = await desk.keyed("/v1/orders", client_order(limit_price="9.90"))
    correction = {"account": "A", "asset": "CAD", "amount": 1, "reason": "x"}
    good = {
        "routes.place": order("B1", limit_price="9.90"),
        "routes.preview": order("B2"),
        "routes.replace": {"quantity": 100},
        "routes.reject": {},
        "routes.report_execution": {"exec_id": "E1", "quantity": 1, "price": 1},
        "quotes.publish": quote,
        "repairs.resolve_leg": {"cum_quantity": 0, "evidence": "x"},
        "repairs.attest_fill": {"exec_id": "E1", "quantity": 1, "price": 1, "evidence": "x"},
        "repairs.amend_trade": {"price": 1, "evidence": "x"},
        "breaks.resolve_break": {"kind": "excess_fill", "subject": "x", "evidence": "x"},
        "breaks.assign_break": {"kind": "excess_fill", "subject": "x", "owner": "x"},
        "archive.place_hold": {"hold": "h", "reason": "x"},
        "archive.release_hold": {"reason": "x"},
        "cases.assign_case": {"owner": "x"},
        "cases.comment_on_case": {"note": "x"},
        "cases.close_case": {"disposition": "explained", "note": "x"},
        "connections.set_sequence": {"next_in": 1},
        "controls.cancel_all": {"scope": "symbol:XYZ"},
        "orders.place": client_order(limit_price="9.90"),
        "orders.replace": {"quantity": 100},
        "accounts.open_account": {"account": "B", "currency": "CAD"},
        "accounts.transfer": {"asset": "ABC", "amount": 1},
        "bus.discard_letters": {"destination": "receiver", "reason": "x"},
        "ledger.propose": correction,
    }
    names = {"order_id": "A1", "cl_ord_id": "F1-1", "trade_seq": 1, "name": "XTSE", "account": "A"}
    names |= {"environment": "x", "kind": "self_help", "scope": "CHIC"}
    names |= {"person": "p", "hold": "h", "case_id": 1}
    odd = ["\x00", "\x01", "é", "x" * 5000, "", "NaN", -1, 2**64, 9 * 10**10, 1e-9, None, [], {}]
    odd += ["9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "9999-12-31"]
    for endpoint in (endpoint for endpoint in ENDPOINTS if endpoint.body):
        module = endpoint.handler.__module__.rpartition(".")[2]
        ours = {"order_id": resting.body["order_id"]} if module == "orders" else {}
        path = endpoint.path.format(**names | ours)
        sample = good.get(f"{module}.{endpoint.handler.__name__}", {})
        for field in (*getattr(endpoint.body, "__struct_fields__", quote), "\x00"):
            for value in odd:
                body = {**sample, field: value}
                body = [body] if sample is quote else body
                answer = await desk.keyed(path, body, method=endpoint.method)
                assert answer.status < 500, (path, field, value)
    breaks = (await desk.get("/v1/breaks"))["items"]
    assert "set_aside" not in [each["kind"] for each in breaks]
    # PostgreSQL stores a NUL in JSON, and then fails each query that looks into that value.
    for table, column in await desk.database.fetch(JSON_COLUMNS):
        query = f"SELECT count({column}::jsonb) FROM {table} WHERE env_id = $1"
        await desk.database.execute(query, desk.environment)


async def test_brackets_and_quotes_within_strings_are_not_nesting(desk):
    for text in "[" * 60, '"' + "[" * 60, '\\"' + "{" * 60:
        markers = {"trader_id": "\\", "client_id": text}
        answer = await desk.send("POST", "/v1/routes/preview", order(markers=markers))
        assert answer.status == 200, text


async def test_a_compressed_body_must_be_one_whole_gzip_stream(desk):
    packed = gzip.compress(json.dumps(order()).encode())
    for body, encoding in (
        (packed[:-1], "gzip"),
        (packed * 2, "gzip"),
        (b"{}", "gzip"),
        (packed, "br"),
    ):
        answer = await desk.send("POST", "/v1/routes", body, headers={"Content-Encoding": encoding})
        assert answer.refusal == (400, "request_malformed")
        assert answer.body["detail"].startswith("Content-Encoding: ")
    await desk.assert_untouched()
