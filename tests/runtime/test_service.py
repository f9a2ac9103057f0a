"""A writer left to run by itself."""

import asyncio
import time

import pytest

from exchange8.domain.errors import Code, Refusal, SetupError
from exchange8.domain.units import MILLISECOND, SECOND
from exchange8.runtime import service as services
from tests.runtime.cable import Fault
from tests.runtime.toy import Add, Entry, Say, Total, until

FOR_EVER = 3600 * SECOND


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(services, "_RETRY_S", 0.01)


async def started(service):
    await until(service.running.is_set)
    return service


async def refusal_of(asking):
    with pytest.raises(Refusal) as refused:
        await asking
    return refused.value.code


async def test_what_arrives_during_a_commit_is_the_next_batch(site, cable):
    service = await started(site.serve(site.store(url=cable.url)))
    await service.ask(Add("warm"))
    batch, before = service.writer.position.batch, cable.requests
    cable.flowing.clear()
    asks = [site.spawn(service.ask(Add("first")))]
    await until(lambda: cable.requests > before)
    asks += [site.spawn(service.ask(Add(str(n)))) for n in range(50)]
    await until(lambda: service.writer.backlog == 50)
    cable.flowing.set()
    assert await asyncio.gather(*asks) == list(range(2, 53))
    assert service.writer.position.batch == batch + 2


@pytest.mark.parametrize(("fault", "total"), [(Fault.LOSE_REQUEST, 0), (Fault.LOSE_REPLY, 1)])
async def test_a_commit_of_unknown_outcome_closes_the_links_and_recovers(site, cable, fault, total):
    service = await started(site.serve(site.store(url=cable.url)))
    cable.cut(fault, b"in doubt")

    assert await refusal_of(service.ask(Add("in doubt"))) is Code.OUTCOME_UNKNOWN
    assert (service.wire.closes, service.wire.sent) == (1, [])

    await started(service)
    assert (service.writer.position.epoch, service.trouble) == (2, "")
    assert await service.ask(Total()) == len(await site.rows(Entry)) == total
    assert service.wire.sent == []


async def test_a_fenced_writer_goes_passive_until_the_lease_runs_out(site, superuser):
    first = await started(site.serve(site.store("one", lease_ns=0)))
    second = await started(site.serve(site.store("two", FOR_EVER)))
    await second.ask(Add("by the second"))

    code = await refusal_of(first.ask(Add("by the first")))
    assert code in (Code.OUTCOME_UNKNOWN, Code.UNAVAILABLE)
    await until(lambda: first.trouble == "passive: another writer holds the lease")
    assert await refusal_of(first.ask(Total())) is Code.UNAVAILABLE
    assert first.wire.closes
    assert first.wire.sent == []

    second.task.cancel()
    await asyncio.wait([second.task])
    expire = "UPDATE toy.writer SET lease_until = now() WHERE env_id = $1"
    await (await superuser("toy")).execute(expire, site.environment)
    await started(first)
    assert await first.ask(Add("by the first")) == 2


async def test_an_idle_writer_renews_its_lease_even_if_the_clock_steps_back(
    site, superuser, monkeypatch
):
    monkeypatch.setattr(services, "_RENEW_S", 0.02)
    admin, times = await superuser("toy"), [time.time_ns()]
    await started(site.serve(site.store(), lambda: times[-1]))
    times.append(times[0] - FOR_EVER)
    query = "SELECT lease_until FROM toy.writer WHERE env_id = $1 AND batch > $2"
    first = await admin.fetchval(query, site.environment, 0)
    assert await until(lambda: admin.fetchval(query, site.environment, 4)) > first


async def test_an_idle_writer_finds_out_that_it_is_fenced(site, monkeypatch):
    monkeypatch.setattr(services, "_RENEW_S", 0.02)
    service = await started(site.serve(site.store()))
    await site.store(lease_ns=FOR_EVER).take_over()
    await until(lambda: service.trouble == "passive: another writer holds the lease")
    assert service.wire.closes


async def test_a_deadline_wakes_the_core(site, monkeypatch):
    monkeypatch.setattr(services, "_RENEW_S", 3600)
    service = await started(site.serve(site.store()))
    await service.ask(Say(b"alarm", time.time_ns() + 50 * MILLISECOND))
    assert await until(lambda: service.wire.sent) == ["alarm"]


async def test_a_caller_that_gives_up_does_not_disturb_the_writer(site):
    service = await started(site.serve(site.store()))
    asking = site.spawn(service.ask(Add("abandoned")))
    await asyncio.sleep(0)
    asking.cancel()
    assert await service.ask(Add("next")) == 2


async def test_sockets_are_told_when_a_lagging_writer_has_caught_up(site):
    service, backlogs = await started(site.serve(site.store())), []
    while not service.lagging:
        service.tell(Total())
    service.when_caught_up(lambda: backlogs.append(service.lagging))
    assert await until(lambda: backlogs) == [False]


async def test_stopping_commits_the_batch_in_hand_and_sends_the_rest_away(site, cable):
    service = await started(site.serve(site.store(url=cable.url)))
    before = cable.requests
    cable.flowing.clear()
    in_hand = site.spawn(service.ask(Add("in hand")))
    await until(lambda: cable.requests > before)
    waiting = site.spawn(service.ask(Add("waiting")))
    await until(lambda: service.writer.backlog)
    service.stop()
    cable.flowing.set()
    await service.task
    assert (await in_hand, await refusal_of(waiting)) == (1, Code.OUTCOME_UNKNOWN)
    assert service.wire.sent == ["in hand"]


async def test_a_server_that_will_not_come_back_is_reported_once(site, cable, caplog):
    attempts = []

    async def revive():
        attempts.append(None)
        if len(attempts) < 5:
            raise SetupError("the disk is full")

    service = await started(site.serve(site.store(url=cable.url), revive=revive))
    cable.cut(Fault.LOSE_REQUEST, b"lost")
    await refusal_of(service.ask(Add("lost")))
    await started(service)
    assert caplog.messages.count("recovering: the disk is full") == 1
    assert len(attempts) == 5


async def test_a_deadline_that_is_put_off_still_wakes_the_core(site, monkeypatch):
    monkeypatch.setattr(services, "_RENEW_S", 3600)
    service = await started(site.serve(site.store()))
    await service.ask(Say(b"sooner", time.time_ns() + 50 * MILLISECOND))
    await service.ask(Say(b"later", time.time_ns() + 100 * MILLISECOND))
    assert await until(lambda: "later" in service.wire.sent)
