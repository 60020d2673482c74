"""Set the limits on the size of plandiff's input.

Each limit is far above real use. docs/limits.md lists them.
"""

FILE_BYTES = 8 * 2**20
PLAN_STEPS = 5_000
NESTING = 50
YAML_NODES = 1_000_000
SHARDS = 10_000
PROJECT_FILES = 20_000
PROJECT_BYTES = 256 * 2**20
