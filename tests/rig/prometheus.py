"""A real Prometheus with the shipped scrape job and alerts, and promtool."""

import contextlib
import json
import shutil
import subprocess
import urllib.parse
import urllib.request

from tests.rig.common import ROOT, free_port, open_directory, wait_for

DEPLOY = ROOT / "deploy/prometheus"


def promtool(*args, stdin=None):
    """Run it, and fail with what it printed."""
    done = subprocess.run(["promtool", *map(str, args)], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path, **parameters):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with opener.open(url, timeout=30) as response:
            return json.load(response)["data"]

    def values(self, query):
        return [float(row["value"][1]) for row in self.get("query", query=query)["result"]]

    def _scraping(self):
        with contextlib.suppress(OSError):
            return self.values('up{job="jsvd"}') == [1]


@contextlib.contextmanager
def running_prometheus(port):
    """It scrapes the daemon on `port` four times a second."""
    with open_directory() as directory:
        job = (DEPLOY / "scrape.yml").read_text().replace(":9842", f":{port}").replace("15s", "250ms")
        (directory / "prometheus.yml").write_text(f"global: {{evaluation_interval: 250ms}}\n{job}")
        shutil.copy(DEPLOY / "alerts.yml", directory)
        server = Prometheus()
        argv = [
            "prometheus",
            f"--config.file={directory}/prometheus.yml",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address={server.address}",
            "--log.level=error",
        ]
        with subprocess.Popen(argv) as process:
            try:
                wait_for(server._scraping, "the first scrape", 60)
                yield server
            finally:
                process.kill()
