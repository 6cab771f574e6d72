"""Runs the site's Python rules and its old JSV, in child processes.

Start with pool.py, which has the theory of operation. The other modules are:

    pools           All the pools of one policy. This is what the rest of jsvd uses.
    worker          One child process: its pipes, its timeout and its end.
    jsv, python     The two kinds of worker, as the daemon sees them.
    python_child    The program that runs in a Python worker. It imports the site's code with `modules`.
    shared_values   Sends lookups and snapshots to Python workers on demand; `readonly` protects them.
    stderr_log      Logs what a worker prints. `texts` truncates long texts without exposing secrets.
"""
