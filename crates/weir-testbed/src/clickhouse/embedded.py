"""Runs chdb-core as a ClickHouse server, configured by the files in the working directory."""

from chdb import _chdb

# Flushing creates the log tables. The last statement never ends, which keeps the listeners up.
STATEMENTS = """
SYSTEM FLUSH LOGS;
SYSTEM START LISTEN TCP;
SYSTEM START LISTEN HTTP;
SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null
"""

_chdb.query(STATEMENTS, "TabSeparated", path="data")
