"""A withdrawal is paid once, whichever nodes and providers have a hand in it."""

import pytest

from exchange8.clearing.agent import Agent, Unclear
from exchange8.domain.settlement import ProviderRole
from exchange8.providers import by_files
from exchange8.providers.by_files import FileProvider
from exchange8.runtime.virtual import at_once
from tests.clearing.house import Provider

BANK = ProviderRole.BANK


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Makes a node's provider for the folder of this name."""

    async def in_this_thread(work):
        return work()

    monkeypatch.setattr(by_files, "_on_disk", in_this_thread)
    return lambda name="bank": FileProvider(BANK, tmp_path / name)


def paid(tmp_path):
    files = tmp_path.glob("*/out/*")
    return sorted(row.split(",")[5] for file in files for row in file.read_text().split()[1:])


def poll(house, provider):
    at_once(Agent(house, {BANK: provider}).round(house.today))


def once(provider, method, before=lambda: None, after=lambda: None):
    call = getattr(provider, method)

    async def interrupted(*arguments):
        setattr(provider, method, call)
        before()
        answer = await call(*arguments)
        after()
        return answer

    setattr(provider, method, interrupted)
    return provider


def fail():
    raise Unclear("it timed out")


def test_a_node_that_wakes_does_not_send_what_went_in_another_file(house, folder, tmp_path):
    def take_over():
        house.firm.transfer("-200")
        poll(house, folder())

    house.firm.transfer("-100")
    poll(house, once(folder(), "send", before=take_over))
    assert (paid(tmp_path), house.states) == (["-100.00", "-200.00"], ["pending"] * 2)


def test_a_node_that_gets_the_lease_back_does_not_act_on_an_old_look_up(house, folder, tmp_path):
    def take_over():
        house.firm.transfer("-200")
        poll(house, once(folder(), "send", after=fail))

    house.firm.transfer("-100")
    poll(house, once(folder(), "send", before=fail))
    poll(house, once(folder(), "look_up", after=take_over))
    poll(house, folder())
    assert (paid(tmp_path), house.states) == (["-100.00", "-200.00"], ["pending"] * 2)


def test_a_request_that_is_lost_again_and_again_still_leaves(house, folder, tmp_path):
    house.firm.transfer("-100")
    for _ in range(3):
        poll(house, once(folder(), "send", before=fail))
    poll(house, folder())
    assert (paid(tmp_path), house.states) == (["-100.00"], ["pending"])


@pytest.mark.parametrize(("first", "then"), [("one", "url"), ("url", "one"), ("one", "two")])
def test_a_request_that_may_have_gone_another_way_is_not_sent_again(
    house, folder, tmp_path, first, then
):
    providers = {"url": Provider(), "one": folder("one"), "two": folder("two")}
    house.firm.transfer("-100")
    poll(house, once(providers[first], "send", after=fail))
    assert house.states == ["sending"]
    poll(house, providers[then])
    assert (len(paid(tmp_path)) + providers["url"].sends, house.states) == (1, ["pending"])
