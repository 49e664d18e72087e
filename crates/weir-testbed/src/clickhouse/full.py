"""Runs the whole ClickHouse server that a chdb wheel contains, configured by ./config.xml."""

import ctypes
import importlib.util
import os
from pathlib import Path

# Importing the package would start its embedded engine, so only its library is loaded.
package = importlib.util.find_spec("chdb")
if package is None or package.origin is None:
    raise SystemExit("chdb is not installed: run `cargo xtask setup`")
library = next(Path(package.origin).parent.glob("_chdb*.so"))

# The watchdog would fork, and the tests' signals would then miss the server.
os.environ["CLICKHOUSE_WATCHDOG_ENABLE"] = "0"
main = ctypes.CDLL(str(library), os.RTLD_LAZY)["_Z25mainEntryClickHouseServeriPPc"]
arguments = [
    b"clickhouse-server",
    b"--config-file=" + bytes(Path("config.xml").resolve()),
]
os._exit(
    main(len(arguments), (ctypes.c_char_p * (len(arguments) + 1))(*arguments, None))
)
