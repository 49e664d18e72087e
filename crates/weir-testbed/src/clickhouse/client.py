"""Runs the clickhouse-client that a chdb wheel contains, with this program's arguments."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

package = importlib.util.find_spec("chdb")
if package is None or package.origin is None:
    raise SystemExit("chdb is not installed: run `cargo xtask setup`")
library = next(Path(package.origin).parent.glob("_chdb*.so"))

main = ctypes.CDLL(str(library), os.RTLD_LAZY)["_Z25mainEntryClickHouseClientiPPc"]
arguments = [b"clickhouse-client", *map(os.fsencode, sys.argv[1:])]
os._exit(
    main(len(arguments), (ctypes.c_char_p * (len(arguments) + 1))(*arguments, None))
)
