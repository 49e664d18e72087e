"""Inserts one id on the native port and prints the count. Run by tests/e2e/listeners/tls.rs.

Arguments: the port, the id, and for TLS the CA's file, then a certificate and its key.
"""

import sys

from clickhouse_driver import Client

port, number, *files = sys.argv[1:]
tls = dict(zip(["ca_certs", "certfile", "keyfile"], files, strict=False))
client = Client("127.0.0.1", int(port), secure=bool(tls), **tls)
client.execute("INSERT INTO t VALUES", [(int(number),)])
print(client.execute("SELECT count() FROM t")[0][0])
