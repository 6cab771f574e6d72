from tests.rig.daemon import running_daemon

SECRETS = {"TOKEN": "fake123", "KEY": "one\\ntwo  it's", "MODULE": "gcc/12"}


def test_a_variables_value_reaches_the_log_only_if_the_policy_lists_it():
    policy = """
    daemon.visible_env = ["MOD*"]
    [[rule]]
    note = "{env.TOKEN} {env.MODULE}"
    [[rule]]
    mode = "audit"
    set.env.TOKEN = "other-secret"
    set.cwd = "/{env.KEY}"
    [[rule]]
    on_error = "skip"
    set.priority = "{env.KEY}"
    [[rule]]
    reject = "The end: {env.TOKEN}"
    """
    with running_daemon(policy) as daemon:
        reply = daemon.verify(env=SECRETS, JOB_ID=7)
        daemon.wait_for_log("job 7 of root: rejected: The end: (hidden)")
        assert reply.text == "The end: fake123" and reply.lines == ["LOG INFO (hidden) gcc/12"]
        assert "gcc/12" in daemon.log and "rule rule-3 failed" in daemon.log
        assert not any(word in daemon.log for word in ("fake123", "two", "other-secret"))


def test_a_policy_in_audit_mode_accepts_unchanged_and_logs_what_it_would_do():
    policy = (
        "mode = 'audit'\n[[rule]]\nset.priority = -1\nnote = 'x'\n[[rule]]\nwhen = 'hold'\nreject = 'No.'"
    )
    with running_daemon(policy) as daemon:
        assert daemon.verify() == daemon.verify(h="u") == ("ACCEPT", "", [])
        daemon.wait_for_log("audit: the policy would reject: No.")
        assert "audit: the policy would correct: priority = -1" in daemon.log
        assert daemon.metric("jsvd_rule_outcomes_total", outcome="reject", mode="audit") == 1
        assert daemon.metric("jsvd_submissions_total", verdict="accept") == 2


def test_a_secret_of_several_lines_is_hidden_where_an_argument_repeats_it():
    with running_daemon('[[rule]]\nwhen = "env.KEY"\nreject = "No: {args}."') as daemon:
        daemon.verify(env={"KEY": "first\\nsecond"}, CMDARGS=1, CMDARG0="first\nsecond")
        daemon.wait_for_log("rejected: No: (hidden).")
