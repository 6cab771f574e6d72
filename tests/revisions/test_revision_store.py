"""The store of revisions on the disk, and finding an entry in its log."""

import os
import random
from pathlib import Path

import pytest

from jsvd.revisions import entry as entry_module
from jsvd.revisions import find
from jsvd.revisions import store as store_module
from jsvd.revisions.diff import changes
from jsvd.revisions.entry import LoadedBy, RevisionEntry, RevisionError, pack_files, unpack_files
from jsvd.revisions.store import RevisionStore

FILES = {Path("/etc/jsvd/policy.toml"): b"# \xff\r\n", Path(os.fsdecode(b"/etc/jsvd/../\xe9.py")): b""}


def entry(revision="aaaa", at=1.0, how="reload", origin=None):
    return RevisionEntry(
        revision, at, how, LoadedBy(0, "root"), 1, 2, os.fsdecode(b"/\xe9.toml"), "s", "off", origin
    )


@pytest.fixture
def store(tmp_path):
    return RevisionStore(tmp_path)


def test_an_entry_comes_back_exactly_and_only_its_owner_can_read_it(store):
    old_umask = os.umask(0)
    try:
        store.add(entry(how="rollback"), pack_files(FILES))
    finally:
        os.umask(old_umask)
    read, packed = store.read(1)
    assert (read, list(unpack_files(packed).items())) == (entry(how="rollback"), list(FILES.items()))
    modes = {path.name: path.stat().st_mode & 0o777 for path in (store.directory, *store.directory.iterdir())}
    assert modes == {"revisions": 0o700, "000001.revision": 0o600, "000001.pinned": 0o600}


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 3), ("MAX_BYTES", 32_000)])
def test_the_oldest_go_but_never_those_of_a_later_release(store, monkeypatch, limit, value):
    monkeypatch.setattr(store_module, limit, value)
    store.directory.mkdir()
    (later := store.directory / "000001.revision").write_text('{"version": 2}\n')
    for _ in range(6):
        store.add(entry(), bytes(10_000))
    assert store.numbers() == [1, 5, 6, 7] and later.read_text() == '{"version": 2}\n'
    with pytest.raises(RevisionError, match="needs a later jsvd"):
        store.read(1)


def test_a_failure_to_list_the_entries_overwrites_none(store, monkeypatch):
    def too_many_files(path):
        raise OSError(24, "Too many open files")

    store.add(entry("first"), b"")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "listdir", too_many_files)
        store.add(entry("second"), b"")
    assert store.log() == {1: entry("first")}


def test_an_entry_that_was_written_ahead_is_recovered_once_and_only_if_whole(store):
    store.write_ahead(entry(), pack_files(FILES)[:-9])
    with pytest.raises(RevisionError, match="damaged"):
        store.recover()
    store.write_ahead(entry(), pack_files(FILES))
    assert store.log() == {}
    for _ in range(2):
        store.recover()
    assert store.log() == {1: entry()} and os.listdir(store.directory) == ["000001.revision"]


def test_files_over_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(entry_module, "FILES_LIMIT", 1 << 20)
    with pytest.raises(RevisionError, match="limit of 1 MiB"):
        pack_files({Path("/p"): bytes(1 << 20)})


def test_damage_gives_an_error_or_the_true_files_and_spoils_no_other_entry(store):
    for _ in range(2):
        store.add(entry(), pack_files(FILES))
    path, chance = store.directory / "000001.revision", random.Random(1)
    whole, refused = path.read_bytes(), 0
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + chance.randbytes(1) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert unpack_files(store.read(1)[1]) == FILES
            except RevisionError:
                refused += 1
    assert refused > len(whole) and store.log()[2] == entry()


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to(path)])
def test_something_that_is_not_a_file_is_an_unreadable_entry(store, make):
    store.directory.mkdir()
    make(store.directory / "000001.revision")
    store.add(entry(), b"")
    assert store.log() == {1: None, 2: entry()}


@pytest.mark.system
def test_another_users_entry_is_not_read_since_it_holds_code(store):
    store.add(entry(), b"")
    os.chown(store.directory / "000001.revision", 1, 1)
    with pytest.raises(RevisionError, match="another user"):
        store.read(1)


def test_a_name_may_be_shortened_while_it_is_one_revisions():
    log = {1: entry("abc1"), 2: entry("abd2"), 3: None, 4: entry("abc1")}
    assert (find.named(log, "abc"), find.named(log, "abd2")) == (4, 2)
    for name, words in [("ab", "could be abc1 or abd2"), ("f", "no stored"), ("", "no stored")]:
        with pytest.raises(RevisionError, match=words):
            find.named(log, name)


def test_a_time_gets_an_exact_answer_or_none():
    log = {1: entry(at=10), 2: entry(at=20), 3: None, 4: entry(at=40), 6: entry(at=60)}
    assert [find.in_force_at(log, moment) for moment in (10, 19.999, 60, 99)] == [1, 1, 6, 6]
    for moment, words in [(9, "the oldest came"), (25, "entry 3 is lost"), (45, "entry 5 is lost")]:
        with pytest.raises(RevisionError, match=words):
            find.in_force_at(log, moment)


def test_going_back_again_goes_further_back():
    log = {1: entry("a"), 2: entry("b"), 3: entry("c"), 4: entry("c", how="fallback", origin=3)}
    assert find.previous(log) == 2
    log[5] = entry("b", how="rollback", origin=2)
    assert find.previous(log) == 1
    log[6] = entry("a", how="rollback", origin=1)
    with pytest.raises(RevisionError, match="no earlier"):
        find.previous(log)
    log[7] = entry("d")
    assert find.previous(log) == 6


def test_a_diff_pairs_files_by_their_place_beside_the_policy():
    old = {Path("/etc/p.toml"): b"a\n", Path("/etc/d/same"): b"x", Path("/etc/d/gone"): b"g\n"}
    new = {Path("/home/draft.toml"): b"b", Path("/home/d/same"): b"x", Path("/home/d/empty"): b""}
    found = list(changes(old, new, "1", "2"))
    assert [(str(one.path), one.change) for one in found] == [
        ("/home/draft.toml", "changed"),
        ("/etc/d/gone", "removed"),
        ("/home/d/empty", "added"),
    ]
    assert found[0].diff == (
        b"--- /etc/p.toml\t1\n+++ /home/draft.toml\t2\n@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n"
    )
