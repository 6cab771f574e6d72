import os


def crash(job, rule):
    os._exit(1)
