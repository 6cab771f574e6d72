import asyncio
import threading

import pytest

from jsvd.daemon import user_cache
from jsvd.lookups.users import SystemUser
from tests.rig.accounts import accounts as real_accounts
from tests.rig.daemon import running_daemon


class Directory:
    """A directory server that can hang or forget."""

    def __init__(self):
        self.up, self.groups, self.asked = threading.Event(), ("chem",), 0
        self.up.set()

    def find(self, user):
        self.asked += 1
        self.up.wait()
        return self.groups and SystemUser(user, self.groups)


@pytest.fixture
def directory(monkeypatch):
    directory = Directory()
    monkeypatch.setattr(user_cache, "find_user", directory.find)
    yield directory
    directory.up.set()


async def test_a_first_lookup_that_hangs_is_given_up_and_asked_once(directory):
    directory.up.clear()
    cache = user_cache.UserCache()
    assert await asyncio.gather(*(cache.find("ann", 0.05) for _ in range(5))) == [None] * 5
    directory.up.set()
    assert (await cache.find("ann", 10)).groups == ("chem",) and directory.asked == 1


async def test_known_groups_are_used_at_once_and_kept_through_an_outage(directory, monkeypatch):
    monkeypatch.setattr(user_cache, "_FRESH", -1)
    cache = user_cache.UserCache()
    await cache.find("ann", 10)
    directory.up.clear()
    assert cache.cached("ann").system_user.groups == ("chem",)
    directory.groups = None
    directory.up.set()
    assert (await cache.find("ann", 10)).groups == ("chem",)


async def test_a_change_of_groups_is_taken_up_in_the_background(directory, monkeypatch):
    monkeypatch.setattr(user_cache, "_FRESH", -1)
    cache = user_cache.UserCache()
    await cache.find("ann", 10)
    directory.groups = ("phys",)
    async with asyncio.timeout(10):
        while cache.cached("ann").system_user.groups != ("phys",):
            await asyncio.sleep(0.01)


async def test_groups_from_over_an_hour_ago_are_not_used(directory, monkeypatch):
    monkeypatch.setattr(user_cache, "_FRESH", -1)
    monkeypatch.setattr(user_cache, "_KEPT", -1)
    cache = user_cache.UserCache()
    await cache.find("ann", 10)
    directory.groups = ("phys",)
    assert cache.cached("ann") is None
    assert (await cache.find("ann", 10)).groups == ("phys",)


@pytest.mark.system
def test_a_policy_reads_real_secondary_groups_and_fails_without_them():
    with real_accounts(), running_daemon("[[rule]]\nreject = '{groups}'") as daemon:
        assert daemon.verify(USER="fzdan", GROUP="fzchem").text == "fzchem, fzphys"
        unknown = daemon.verify(USER="no-such-user")
        assert unknown.state == "REJECT_WAIT" and "could not be looked up" in unknown.text


async def test_more_first_lookups_than_threads_all_succeed(directory, monkeypatch):
    monkeypatch.setattr(user_cache, "_WAIT_SECONDS", 60)
    cache, users = user_cache.UserCache(), [f"user{number}" for number in range(40)]
    found = await asyncio.gather(*(cache.find(user, 60) for user in users))
    assert found == [SystemUser(user, ("chem",)) for user in users]


async def test_while_a_lookup_hangs_the_users_next_jobs_do_not_wait(directory, monkeypatch):
    monkeypatch.setattr(user_cache, "_RETRY", 60)
    directory.up.clear()
    cache = user_cache.UserCache()
    assert await cache.find("ann", 0.01) is None
    assert cache.cached("ann").system_user is None
    directory.up.set()
    async with asyncio.timeout(30):
        while not cache.cached("ann").system_user:
            await asyncio.sleep(0.01)
