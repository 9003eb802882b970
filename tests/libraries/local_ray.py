"""A small Ray instance that stays on this machine."""

import shutil
import tempfile
from contextlib import contextmanager

import pytest


@contextmanager
def local_ray(**resources):
    folder = tempfile.mkdtemp(prefix="ray")  # A socket's path must be short.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_memory_monitor_refresh_ms", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps it to the loopback address.
        import ray

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)  # Ray may have been imported before.
        # Even with no dashboard and no usage statistics, this server asks the clouds' metadata services where it is.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *args, **keywords: None)
        try:
            ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=80 << 20,
                _node_ip_address="127.0.0.1",
                _temp_dir=folder,
                **resources,
            )
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield ray
        finally:
            ray.shutdown()
            shutil.rmtree(folder, ignore_errors=True)
