import random

import pytest

from collector.inference.gauges import Gauges
from collector.inference.limit import BLIND_START, Limit


def settle(limit, slots, others=0, readings=30):
    for _ in range(readings):
        load = limit.value + others
        limit.observe(Gauges(min(load, slots), max(load - slots, 0)), limit.value)
    return limit.value


@pytest.mark.parametrize("slots", [1, 8, 224, 4096])
def test_it_settles_on_full_slots_and_a_short_queue(slots):
    assert slots < settle(Limit(), slots, readings=14) <= slots * 1.1 + 3


def test_it_makes_room_for_others_and_takes_it_back():
    limit = Limit()
    settle(limit, 256)
    assert 128 < settle(limit, 256, others=128) < 160
    assert settle(limit, 256, others=1000) == 64
    assert settle(limit, 256) > 256


def test_it_does_not_grow_beyond_what_we_use():
    limit = Limit()
    for _ in range(30):
        limit.observe(Gauges(5, 0), 5)
    assert limit.value == Limit().value


def test_preemptions_lower_it_until_replies_raise_it_again():
    limit = Limit()
    before = settle(limit, 256)
    limit.observe(Gauges(256, 26, preemptions=3), before)
    assert limit.value < 256
    for _ in range(1000):
        limit.replied(0, 1, 1, limit.value)
    assert limit.value == before


def test_gauges_that_do_not_show_our_requests_are_not_believed():
    limit = Limit()
    for _ in range(8):
        assert limit.value < BLIND_START
        limit.observe(Gauges(0, 0), limit.value)
    assert limit.value == BLIND_START


def test_random_refusals_do_not_shrink_it_to_nothing():
    limit, chance = Limit(), random.Random(0)
    settle(limit, 256)
    for _ in range(10_000):
        if chance.random() < 0.2:
            limit.refused(limit.value - 1)
        else:
            limit.replied(0, 1, 1, limit.value)
    assert limit.value >= 128


def test_it_recovers_from_a_burst_of_refusals_without_waiting_for_replies():
    limit = Limit()
    before = settle(limit, 128)
    for open_now in reversed(range(before)):
        limit.refused(open_now)
    assert limit.value == 1
    assert settle(limit, 128, readings=12) > 128
