import contextlib
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jsvd.job.job import Job
from jsvd.job.qsub import QsubError, Submitter, parse_qsub
from jsvd.job.qsub_dialect import ANY_QSUB
from jsvd.job.resources import STOCK
from tests.rig.jobs import comparable
from tests.rig.policy import job_of


def with_files(argv, **files):
    return parse_qsub(argv, Submitter("a", "g", datetime(2027, 1, 1), read_file=files.get), STOCK)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-hold_id 1 j.sh", "no option -hold_id. Did you mean -hold_jid?"),
        ("-pe smp", "needs a name and a number of slots"),
        ("-pe smp many j.sh", "give slots as 4"),
        ("-l h_rt=1:30 j.sh", "-l h_rt=1:30 cannot be read: give a time"),
        ("-a tomorrow j.sh", "MMDDhhmm"),
        ("-t 0-5 j.sh", "counting from 1"),
    ],
)
def test_a_line_that_qsub_would_refuse_says_why(line, message):
    with pytest.raises(QsubError) as caught:
        job_of(line)
    assert message in str(caught.value)


def test_an_option_file_is_read_and_cannot_include_itself():
    assert Job(with_files(["-@", "f", "j.sh"], f="# mine\n-l h_rt=60\n-P p\n")).project == "p"
    with pytest.raises(QsubError, match="includes itself"):
        with_files(["-@", "f", "j.sh"], f="-@ f")


def test_a_stray_word_in_a_file_is_named_with_its_line():
    with pytest.raises(QsubError, match=r"'b' is not an option, in the script's line '#\$ -m a b'"):
        with_files(["j"], j="#$ -m a b")
    with pytest.raises(QsubError, match="'b' is not an option, in the option file's line '-m a b'"):
        with_files(["-@", "f", "j"], f="-m a b")


def test_clear_forgets_the_scripts_options():
    assert dict(Job(with_files(["-clear", "j"], j="#$ -l h_rt=5")).l) == {}


WORDS = st.sampled_from([f"-{name}" for name in sorted(ANY_QSUB.options)]) | st.one_of(
    st.sampled_from(
        ["y", "4", "1-5:2", "h_rt=1", "mf", "a,b", "202703021800", "linear:2", "1:0:0", "f", "j"]
    ),
    st.text("0123456789-:,=.{}' ", max_size=14),
    st.text(max_size=5),
)


@settings(max_examples=1000)
@given(st.lists(WORDS, max_size=6), st.lists(WORDS, max_size=4).map(" ".join))
def test_any_line_gives_a_readable_job_or_a_qsub_error(argv, text):
    with contextlib.suppress(QsubError):
        assert comparable(with_files(argv, f=text, j=f"#$ {text}"))["user"] == "a"
