"""Skills are called plugins."""

from . import since_0_3_15


class Era(since_0_3_15.Era):
    plugin = "plugin"
