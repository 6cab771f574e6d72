import math
import sqlite3
import time
import tracemalloc

import pytest

from jsvd.history.backlog import Backlog
from jsvd.history.database import ForeignFile
from jsvd.history.pairing import Pairing
from jsvd.history.record import pack, quick_pack, read_record
from jsvd.history.store import HistoryStore
from tests.history.tools import entry, part, rows

FILLER = "x" * 2000


@pytest.fixture
def path(scratch):
    return scratch / "a ?directory#%41" / "history.db"


@pytest.fixture
def store(path):
    path.parent.mkdir()
    opened = HistoryStore(path)
    yield opened
    opened.close()


def prune(store, max_age=math.inf, max_size=math.inf):
    while store.prune(max_age, max_size):
        pass


def add(store, count, untrusted_uid=None, **params):
    store.add((untrusted_uid, entry(CMDARG0=f"{number}{FILLER}", **params)) for number in range(count))


def sides(path):
    records = rows(path, "SELECT record FROM jobs ORDER BY id")
    return [[one.params["CONTEXT"] for one in read_record(record)] for (record,) in records]


def test_the_file_and_its_side_files_are_for_their_owner_alone(store, path):
    add(store, 1)
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == dict.fromkeys([f"history.db{end}" for end in ("", "-wal", "-shm", "-reserve")], 0o600)
    assert rows(path, "PRAGMA user_version") == [(2,)]


def test_jobs_past_the_age_go_and_the_rest_stay(store, path, monkeypatch):
    start = time.monotonic()
    for number in range(0, 1500, 100):
        monkeypatch.setattr("jsvd.history.store.monotonic", lambda number=number: start + number)
        store.add((None, entry(JOB_ID=number + more)) for more in range(100))
    prune(store, max_age=250)
    assert rows(path, "SELECT min(job_id), count(*) FROM jobs") == [(1200, 300)]


def test_a_lower_size_limit_drops_the_oldest_and_shrinks_the_file(store, path):
    store.add((None, entry(JOB_ID=number, CMDARG0=FILLER)) for number in range(3000))
    prune(store, max_size=1 << 20)
    store.close()
    assert 0.8 * 2**20 < path.stat().st_size <= 2**20
    [(first, last, count)] = rows(path, "SELECT min(job_id), max(job_id), count(*) FROM jobs")
    assert (last, count) == (2999, 3000 - first)


def test_a_limit_below_the_empty_file_ends_the_pruning(store, path):
    add(store, 10)
    prune(store, max_size=1)
    assert rows(path, "SELECT count(*) FROM jobs") == [(0,)]


def test_a_flood_from_one_user_displaces_neither_qmaster_nor_other_users(store, path):
    add(store, 300)
    add(store, 10, untrusted_uid=1001, CONTEXT="client")
    for _ in range(10):
        add(store, 300, untrusted_uid=1002, CONTEXT="client", USER="mallory")
        prune(store, max_size=2 << 20)
    kept = dict(rows(path, "SELECT guest, count(*) FROM jobs GROUP BY 1"))
    assert (kept[None], kept[1001]) == (300, 10)
    assert 50 < kept[1002] < 1000


def test_users_keep_a_share_when_qmaster_fills_the_history(store, path):
    add(store, 10, untrusted_uid=1001, CONTEXT="client", USER="bob")
    add(store, 2000)
    prune(store, max_size=1 << 20)
    assert rows(path, "SELECT count(*) FROM jobs WHERE guest = 1001") == [(10,)]


def test_a_job_seen_by_both_jsvs_has_one_row_however_resources_are_spelt(store, path):
    edit = part(changes=[(False, "l_hard", "mf=2g", "mf=2g,h_rt=1:00:00")])
    store.add([(1001, entry(CONTEXT="client", verdict="correct", l_hard="mf=2g", results=[edit]))])
    store.add([(None, entry(JOB_ID=7, A="sge", l_hard="h_rt=3600,mem_free=2g"))])
    assert sides(path) == [["client", "server"]]
    assert rows(path, "SELECT job_id, guest, verdict FROM jobs") == [(7, None, "correct")]
    assert rows(path, "SELECT bytes FROM guests") == [(0,)]


@pytest.mark.parametrize(
    "other", [{"USER": "bob"}, {"N": "other"}, {"l_hard": "h_rt=60"}, {"at": time.time() + 86400}]
)
def test_another_job_is_not_taken_for_the_one_that_the_client_jsv_saw(store, path, other):
    store.add([(1001, entry(CONTEXT="client")), (None, entry(JOB_ID=7, **other))])
    assert sides(path) == [["client"], ["server"]]


def test_a_job_that_the_client_jsv_rejected_never_reached_the_server(store, path):
    store.add([(1001, entry(CONTEXT="client", verdict="reject")), (None, entry(JOB_ID=7))])
    assert sides(path) == [["client"], ["server"]]


def test_identical_jobs_submitted_at_once_each_find_one_client_side(store, path):
    store.add([*[(1001, entry(CONTEXT="client"))] * 2, *((None, entry(JOB_ID=n)) for n in (1, 2, 3))])
    assert sides(path) == [["client", "server"], ["client", "server"], ["server"]]


def test_a_job_sent_again_counts_once_but_a_reused_id_is_another_job(store, path):
    first = [(1001, entry(at=1000, CONTEXT="client")), (None, entry(at=1000.1, JOB_ID=7))]
    store.add([*first, (None, entry(at=1010, JOB_ID=7)), (None, entry(at=9000, JOB_ID=7))])
    assert sides(path) == [["client", "server"], ["server"]]


@pytest.mark.parametrize("text", ["café", "caf\udce9", "x" * 300_000], ids=["utf-8", "stray", "long"])
def test_the_quick_packer_gives_the_stored_format(text):
    quick, entries = quick_pack(), [entry(N=text, results=[part(notes=[text])])]
    assert [quick(entries), quick("next")] == [pack(entries), pack("next")]


def test_fields_that_are_not_numbers_or_not_utf8_are_stored_exactly(store, path):
    odd = entry(JOB_ID="9" * 40, t_max="x", N="caf\udce9\ud800", USER="a\udcff", P="\x1b" * 999)
    store.add([(None, odd)])
    assert read_record(rows(path, "SELECT record FROM jobs")[0][0])[0].params == odd.params


@pytest.mark.parametrize("still_open", [False, True])
def test_a_newer_format_is_refused_untouched_even_if_only_its_log_says_so(store, path, still_open):
    rows(path, "PRAGMA user_version = 3")
    if not still_open:
        store.close()

    def files():
        return {
            file.name: file.stat().st_mtime_ns for file in path.parent.iterdir() if "shm" not in file.name
        }

    before = files()
    with pytest.raises(ForeignFile, match=r"format 3.*upgrade jsvd"):
        HistoryStore(path)
    assert files() == before


def test_another_programs_database_is_refused_untouched(scratch):
    rows(scratch / "history.db", "CREATE TABLE theirs (x)")
    before = (scratch / "history.db").read_bytes()
    with pytest.raises(ForeignFile, match="another program"):
        HistoryStore(scratch / "history.db")
    assert (scratch / "history.db").read_bytes() == before


def test_a_batch_that_fails_leaves_nothing_and_the_store_goes_on(store, path):
    store._db.execute("PRAGMA max_page_count = 20")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        add(store, 200)
    add(store, 2)
    assert rows(path, "SELECT count(*) FROM jobs") == [(2,)]


def test_a_batch_that_is_tried_again_still_joins_a_jobs_two_sides(store, path):
    batch = [(1001, entry(CONTEXT="client")), (None, entry(JOB_ID=7)), (None, entry(CMDARG0=FILLER * 99))]
    store._db.execute("PRAGMA max_page_count = 20")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        store.add(batch)
    store._db.execute("PRAGMA max_page_count = 2000")
    store.add(batch)
    assert sides(path) == [["client", "server"], ["server"]]


def test_jobs_too_old_to_be_seen_again_take_no_memory():
    pairing = Pairing()
    tracemalloc.start()
    for number in range(1, 5000):
        pairing.remember(entry(at=number, CONTEXT="client", N=number % 100), number)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 100_000


def test_backlog_space_is_kept_for_qmaster_and_shared_among_users():
    backlog = Backlog(8000)
    taken = {uid: sum(backlog.admit(uid, b"x" * 100) for _ in range(500)) for uid in (1, 2, 3, 4, 5, None)}
    assert taken == {1: 10, 2: 10, 3: 10, 4: 10, 5: 0, None: 80}
    backlog.release(10)
    assert len(backlog.items) == 110
    assert backlog.admit(5, b"x")
