"""Clearing and its agent behind the firm of `tests.broker.firm`, with scripted providers."""

from collections import Counter
from datetime import datetime

from exchange8.broker.core.rows import Balance, HouseBalance
from exchange8.broker.core.views import amount_of
from exchange8.broker.inbox import from_clearing
from exchange8.clearing import inbox
from exchange8.clearing.agent import Agent, Unclear, Unfinished
from exchange8.clearing.core import rows
from exchange8.clearing.core.clearing import Clearing
from exchange8.clearing.core.views import instruction_view, obligation_view
from exchange8.clearing.store import SCHEMA
from exchange8.domain.core import Break, Resolution
from exchange8.domain.settlement import Evidence, ProviderRole, Status
from exchange8.domain.units import to_ns, to_units
from exchange8.runtime.tables import OutboxRow
from exchange8.runtime.virtual import Host, at_once
from exchange8.runtime.writer import Waiting
from tests.broker.firm import Wire
from tests.events.catalogued import check_facts


def at(text):
    """Toronto's summer time."""
    return to_ns(datetime.fromisoformat(f"{text}-04:00"))


class Provider:
    source, mark = "test", ""

    def __init__(self):
        self.requests, self.said, self.sends = {}, {}, 0
        self.loses = None  # "request" or "reply", once

    async def send(self, parcel, requests):
        lost, self.loses, self.sends = self.loses, None, self.sends + len(requests)
        if lost != "request":
            self.requests |= {request.request_id: request for request in requests}
        if lost:
            raise Unclear("timed out")
        return await self.look_up(parcel, [request.request_id for request in requests])

    async def look_up(self, parcel, request_ids):
        known = (name for name in request_ids if name in self.requests)
        return [self.said.get(name, Evidence(name, Status.PENDING)) for name in known]

    @property
    def waiting(self):
        return [request for name, request in self.requests.items() if name not in self.said]

    @property
    def asked(self):
        return [f"{r.quantity} {r.symbol} {r.amount} {r.settle_on}" for r in self.waiting]

    def settle(self, status="settled", quantity=None, amount=None):
        """Every request that has had no word. It settles in full unless it is told otherwise."""
        for request in self.waiting:
            given = (quantity, request.quantity), (amount, request.amount)
            sizes = (abs(to_units(whole if part is None else part)) for part, whole in given)
            self.said[request.request_id] = Evidence(
                request.request_id, Status(status), *sizes, request.settle_on
            )

    def fail(self):
        self.settle("failed", 0, 0)


class House:
    def __init__(self, firm):
        self.firm, market = firm, firm.market
        self.host = Host(market.world, SCHEMA, lambda: Clearing(market.reference.config))
        self.host.start()
        self.from_router = Wire("sor/0", market.router, self.host, inbox.trades)
        self.from_broker = Wire("broker/0", firm.broker, self.host, inbox.withdrawals)
        self.to_broker = Wire("clearing/0", self.host, firm.broker, from_clearing)
        self.depository, self.bank = Provider(), Provider()
        self.agent = Agent(
            self, {ProviderRole.DEPOSITORY: self.depository, ProviderRole.BANK: self.bank}
        )

    async def ask_all(self, commands):
        answers = []
        for command in commands:
            self.host.writer.submit(Waiting(command, answers.append))
        self.host.wake()
        self.firm.advance()
        return answers

    async def unfinished(self, after):
        requests = {row.instruction: row for row in self.rows(rows.Request)}
        return [
            Unfinished(row, requests.get(row.instruction))
            for row in sorted(self.rows(rows.Instruction), key=lambda row: row.instruction)
            if row.instruction > after and (row.owed or row.state not in ("settled", "returned"))
        ]

    async def open_nettings(self, after):
        return sorted(
            r.netting for r in self.rows(rows.Netting) if r.instruction and r.netting > after
        )

    @property
    def today(self):
        return self.firm.market.reference.date_at("ABC", self.firm.market.world.now_ns)

    def ask(self, command):
        return at_once(self.ask_all([command]))[0]

    def poll(self):
        at_once(self.agent.round(self.today))

    def end_day(self, meanwhile=lambda: None):
        """`meanwhile` happens whenever it waits for news."""

        async def landed():
            meanwhile()

        at_once(self.agent.round(self.today, ended=True))
        at_once(self.agent.instruct(self.today, landed))
        at_once(self.agent.round(self.today, ended=True))

    def go_to(self, text):
        self.firm.market.world.run_until(at(text))

    def trade(self, text, price=None, extra="", **more):
        order = self.firm.resting(text, destination="XTSE", **more)
        self.firm.xtse.fill(order.leg(), int(order.view.quantity), price, extra)
        return order

    def rows(self, kind):
        return self.host.data.rows(kind)

    @property
    def obligations(self):
        views = map(obligation_view, self.rows(rows.Obligation))
        return [f"v{o.version} {o.shares} {o.cash} {o.value_date}" for o in views]

    @property
    def states(self):
        return [instruction_view(row).state for row in self.rows(rows.Instruction)]

    @property
    def breaks(self):
        closed = {(r.kind, r.subject) for r in self.rows(Resolution)}
        return [b.kind for b in self.rows(Break) if (b.kind, b.subject) not in closed]

    def books(self, account="A"):
        """By asset, what is settled and what is pending."""
        balances = self.firm.rows(Balance) + self.firm.rows(HouseBalance)
        return {
            row.asset: (amount_of(row.asset, row.settled), amount_of(row.asset, row.pending))
            for row in balances
            if row.account == account and (row.settled or row.pending)
        }

    def audit(self):
        assert "set_aside" not in self.breaks, self.rows(Break)
        check_facts(self.rows(OutboxRow))
        latest = {(row.instruction, row.number): row for row in self.rows(rows.Obligation)}
        owed = Counter()
        for row in latest.values():
            owed[row.instruction] += row.shares
        for row in self.rows(rows.Instruction):
            assert row.withdrawal_id or row.shares == owed[row.instruction]
