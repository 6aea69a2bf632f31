"""Replicas and their Lease, on a clock that moves only when it is told to."""

import copy

import pytest

from isotune.controller.api_server import ApiError
from isotune.controller.election import LEASE_SECONDS, Election


class Server:
    def __init__(self):
        self.lease, self.now, self.stale = None, 0, None

    def replica(self, name):
        return Election(self, "system", "isotune", name, lambda: self.now)

    async def find(self, _):
        return copy.deepcopy(self.stale or self.lease)

    async def create(self, _, body):
        self.lease = body | {"version": 1}

    async def replace(self, _, body):
        if body["version"] != self.lease["version"]:
            raise ApiError(409, "it has changed")
        self.lease = body | {"version": body["version"] + 1}


@pytest.fixture
async def parts():
    server = Server()
    first, second = server.replica("first"), server.replica("second")
    assert (await first.try_once(), await second.try_once()) == (True, False)
    return server, first, second


async def test_a_leader_that_renews_stays_the_only_one(parts):
    server, first, second = parts
    for server.now in range(2, 100, 2):
        assert not (await first.try_once() or await second.try_once())
        assert (first.leads(), second.leads()) == (True, False)
    assert (await first.is_led_by_another(), await second.is_led_by_another()) == (False, True)


async def test_a_silent_leader_stops_before_another_begins(parts):
    server, first, second = parts
    server.now = LEASE_SECONDS - 1
    await second.try_once()
    assert (first.leads(), second.leads()) == (False, False)
    server.now = LEASE_SECONDS
    assert (await second.try_once(), await first.try_once()) == (True, False)
    assert (first.leads(), second.leads()) == (False, True)


async def test_of_two_that_find_the_lease_handed_back_one_gets_it(parts):
    server, first, second = parts
    await first.resign()
    server.stale = server.lease
    assert (await second.try_once(), await server.replica("third").try_once()) == (True, False)
    assert not first.leads()


def test_without_a_lease_it_always_leads():
    assert Election(None, "system", None, "alone").leads()


async def leaders_over_a_minute(server, fitness):
    seen = []
    for server.now in range(2, 62, 2):
        for name, (replica, is_fit) in fitness.items():
            await replica.resign_unless(is_fit)
            await replica.try_once()
            seen += [name] if replica.leads() and seen[-1:] != [name] else []
    return seen


async def test_a_leader_without_its_database_hands_over(parts):
    server, first, second = parts
    fitness = {"first": (first, False), "second": (second, True)}
    assert await leaders_over_a_minute(server, fitness) == ["first", "second"]


async def test_an_outage_of_all_replicas_leaves_one_of_them_leading(parts):
    server, first, second = parts
    fitness = {"first": (first, False), "second": (second, False)}
    assert await leaders_over_a_minute(server, fitness) == ["first", "second", "first"]
    assert first.leads()
    server.now = 80
    await first.resign_unless(False)
    await second.resign_unless(True)
    assert await second.try_once(), "the first to have its database again takes over"
