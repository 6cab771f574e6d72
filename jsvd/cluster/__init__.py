"""The cluster's configuration, and whether a job fits it. Import from the modules: this one stays empty."""
