"""The part of an earlier release's public surface that shows only with a real cell. It needs root."""

import pytest

from tests.released import observe
from tests.released.recorded import RELEASES, assert_kept

pytestmark = pytest.mark.system


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_snapshots_json_and_metrics_are_kept(release):
    assert_kept(release, observe.cell)
