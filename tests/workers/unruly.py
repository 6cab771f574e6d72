"""A Python rule that does whatever its job is named after, and means to watch a daemon's workers."""

from tests.rig.common import wait_for

POLICY = '[[rule]]\nname = "unruly"\nuse = "site.py:judge"\n'
SITE = """\
import ctypes, os, re, signal, subprocess, sys, threading, time
kept = []
def judge(job, rule):
    job.ac["pid"] = os.getpid()
    globals().get(job.name, lambda job: None)(job)
def raises(job): 1 / 0
def exits(job): sys.exit(3)
def vanishes(job): os._exit(3)
def crashes(job): ctypes.string_at(0)
def terminates(job): os.kill(os.getpid(), signal.SIGTERM)
def loops(job): any(False for _ in iter(int, 1))
def sleeps(job): time.sleep(600)
def backtracks(job): re.match("(a+)+$", "a" * 99 + "b")
def babbles(job): any(print("x" * 500) for _ in iter(int, 1))
def forks_and_crashes(job): os.fork() and os.abort() or time.sleep(600)
def stops(job): os.kill(os.getpid(), signal.SIGSTOP)
def prints(job): print("RESULT STATE REJECT"); os.system("echo from a child"); os.write(1, b"\\x1b[2J\\n")
def floods(job): print("a line\\n" * 100_000)
def forks(job): os.fork()
def naps(job): time.sleep(0.3)
def grows(job): kept.append(b"x" * (30 << 20))
def leaves_work(job):
    threading.Thread(target=time.sleep, args=[600]).start()
    subprocess.Popen(["sleep", "600"])
def blabs(job):
    print(job.env["TOKEN"], job.env, sep="\\n")
    sys.stdout.write(f"unfinished {job.env['TOKEN']}")
    int(job.env["TOKEN"])
def dozes(job): open("dozing", "w").close(); time.sleep(0.3)
"""


def line_of(name):
    return next(at for at, line in enumerate(SITE.split("\n"), 1) if line.startswith(f"def {name}("))


def worker_of(reply):
    assert reply.state == "CORRECT", reply
    return int(reply.lines[0].removeprefix("PARAM ac pid="))


def pool_of(daemon):
    with daemon.connect() as client:
        (pool,) = client.control("status")[1]["workers"].values()
    return pool


def wait_for_pool(daemon, **wanted):
    wait_for(lambda: wanted.items() <= pool_of(daemon).items(), f"a pool with {wanted}")
