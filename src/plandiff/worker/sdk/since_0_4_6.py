"""This is the adapter from release 0.4.6, in which skills are renamed to plugins."""

from . import since_0_3_15


class Era(since_0_3_15.Era):
    """This adapter says `plugin` wherever the earlier API said `skill`."""

    plugin_word = "plugin"
