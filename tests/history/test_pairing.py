"""A job's record never holds the client side of another job."""

import pytest

from jsvd.history.pairing import Pairing
from jsvd.job.resources import Resources
from tests.history.tools import entry, part


def client_row(clients, server, *resources):
    pairing = Pairing()
    for row, client in enumerate(clients):
        pairing.remember(client._replace(params=client.params | {"CONTEXT": "client"}), row, *resources)
    found = pairing.earlier(server, *resources)
    return found and found[0]


@pytest.mark.parametrize("name", ["o", "e", "p", "P", "q_hard", "hold_jid", "t_min", "ac", "A", "a_new_one"])
def test_every_parameter_tells_jobs_apart(name):
    clients = [entry(**{name: value}) for value in "123"]
    assert [client_row(clients, entry(JOB_ID=7, **{name: value})) for value in "1234"] == [0, 1, 2, None]


@pytest.mark.parametrize(
    ("client", "server"),
    [
        ({"l_hard": "h_rt=60"}, {"l_hard": "s_rt=60"}),
        ({"l_hard": "a=1,b=2"}, {"l_hard": "a=2,b=1"}),
        ({"l_soft": "h_rt=60"}, {"l_hard": "h_rt=60"}),
        ({"CMDARG0": "a", "CMDARG1": "b"}, {"CMDARG0": "b", "CMDARG1": "a"}),
        ({"env": {"A": None}}, {"env": {"B": None}}),
        ({"env": {"A": "1"}}, {"env": {"A": "2"}}),
    ],
)
def test_the_same_values_in_other_places_are_another_job(client, server):
    assert client_row([entry(**client)], entry(JOB_ID=7, **server)) is None


def test_a_sites_shortcut_is_known_only_if_the_policy_declares_it():
    client, server = entry(l_hard="g=1"), entry(JOB_ID=7, l_hard="gpu=1")
    assert client_row([client], server) is None
    assert client_row([client], server, Resources({"gpu": ("int", "g")})) == 0


def test_jobs_that_were_typed_differently_and_reach_qmaster_alike_are_left_apart():
    edited = entry(verdict="correct", p=5, results=[part(changes=[(False, "p", "5", "0")])])
    assert client_row([edited], entry(JOB_ID=7, p=0)) == 0
    assert client_row([edited, entry(p=0)], entry(JOB_ID=7, p=0)) is None
    assert client_row([entry(l_hard="h_rt=60"), entry(l_hard="h_rt=0:1:0")], entry(l_hard="h_rt=60")) is None


def test_a_shortened_or_unanswered_client_side_is_left_apart():
    assert client_row([entry()._replace(whole=False)], entry(JOB_ID=7)) is None
    assert client_row([entry(verdict="unanswered"), entry()], entry(JOB_ID=7)) is None
