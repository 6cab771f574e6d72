"""The soak test. `__main__` says how a run goes; each other module is one kind of load, with its checks."""
