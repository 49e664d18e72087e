"""Python's clickhouse-driver through weir. Run by tests/e2e/native.rs, which checks the batching.

Arguments: the name of a scenario, weir's native port, and ClickHouse's.
"""

import datetime
import decimal
import ipaddress
import sys
import uuid

from clickhouse_driver import Client
from clickhouse_driver.errors import ServerException

SCENARIO, WEIR, SERVER = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])


def connect(port=WEIR, database="behind", **options):
    return Client("127.0.0.1", port, database=database, **options)


def code(action):
    try:
        action()
    except ServerException as error:
        return error.code
    return None


def types():
    """Every kind of column, at the oldest, a middle and the newest revision, in each compression."""
    columns = {
        "big UInt256": 2**255,
        "small Int128": -(2**100),
        "f Float32": 0.5,
        "yes Bool": True,
        "money Decimal(20, 8)": decimal.Decimal("-12.345"),
        "code FixedString(3)": "EUR",
        "u UUID": uuid.UUID(int=7),
        "v4 IPv4": ipaddress.ip_address("10.0.0.1"),
        "v6 IPv6": ipaddress.ip_address("::1"),
        "e Enum8('a' = 1, 'b' = 2)": "b",
        "d Date32": datetime.date(1950, 1, 2),
        "t DateTime('Asia/Tokyo')": datetime.datetime(
            2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC
        ),
        "t3 DateTime64(3)": datetime.datetime(
            2026, 1, 2, 3, 4, 5, 6000, tzinfo=datetime.UTC
        ),
        "n Nullable(String)": None,
        "tags Array(LowCardinality(Nullable(String)))": ["x", None, "x"],
        "m Map(String, Array(UInt8))": {"k": [1]},
        "pair Tuple(a UInt8, b String)": (1, "b"),
        "ring Ring": [(0.0, 1.5)],
        "most SimpleAggregateFunction(max, UInt8)": 9,
    }
    direct = connect(SERVER, "direct")
    for client in (direct, connect()):
        client.execute(
            f"CREATE TABLE t (id UInt8, {', '.join(columns)}) ENGINE MergeTree ORDER BY id"
        )
    options = [
        {"client_revision": revision, "compression": compression}
        for revision in (54429, 54455, None)
        for compression in (False, "lz4", "zstd")
    ]
    for number, option in enumerate(options):
        rows = [(2 * number + row, *columns.values()) for row in range(2)]
        # Each row goes in a block of its own, and all of it a second time.
        client = connect(**option, settings={"insert_block_size": 1})
        for target in (direct, client, client):
            assert target.execute("INSERT INTO t VALUES", rows) == 2
    everything = "SELECT * FROM t ORDER BY id"
    assert client.execute(everything) == direct.execute(everything)


def session():
    client = connect(database="default")
    for table in ("t", "u"):
        client.execute(
            f"CREATE TABLE behind.{table} (id UInt8, s String) ENGINE MergeTree ORDER BY id"
        )
    client.execute("USE behind")
    client.execute("SET format_csv_delimiter = ';'")
    for table in ("t", "u"):
        client.execute(f"INSERT INTO {table} FORMAT CSV 1;a,b")
        client.execute(f"INSERT INTO {table} VALUES (1 + 1, upper('x'))")
        client.execute(f"INSERT INTO {table} (s, id) VALUES", [("block", 3)])
        assert client.execute(f"SELECT s FROM {table} ORDER BY id") == [
            ("a,b",),
            ("X",),
            ("block",),
        ]
        client.execute(f"INSERT INTO {table} VALUES", [(4, "gone")])
        client.execute(f"TRUNCATE TABLE {table}")
        assert client.execute(f"SELECT count() FROM {table}") == [(0,)]
    client.execute("CREATE TEMPORARY TABLE t (id UInt8)")
    client.execute("INSERT INTO t VALUES", [(5,)])
    assert client.execute(
        "SELECT (SELECT count() FROM t), (SELECT count() FROM behind.t)"
    ) == [(1, 0)]

    client = connect(settings={"server_side_params": True})
    client.execute(
        "INSERT INTO {t:Identifier} VALUES (6, {s:String})", {"t": "t", "s": "it's"}
    )
    assert client.execute("SELECT s FROM t WHERE id = {id:UInt8}", {"id": 6}) == [
        ("it's",)
    ]
    wanted = {"name": "wanted", "structure": [("id", "UInt8")], "data": [{"id": 6}]}
    assert client.execute(
        "SELECT count() FROM t WHERE id IN wanted", external_tables=[wanted]
    ) == [(1,)]
    assert (
        sum(row[0] for row in client.execute_iter("SELECT * FROM numbers(300000)"))
        == 44999850000
    )


def errors():
    for port, database in ((SERVER, "direct"), (WEIR, "behind")):
        client = connect(port, database)
        client.execute("CREATE TABLE t (id UInt8) ENGINE MergeTree ORDER BY id")
        client.execute(
            "CREATE TABLE log (id UInt8, CONSTRAINT c CHECK id > 0) ENGINE Log"
        )
        reader = connect(port, database, user="reader", password="reader-secret")
        stranger = connect(port, database, user="sink", password="wrong")
        cases = [
            (stranger, "SELECT 1", None, 516),
            (reader, "INSERT INTO t VALUES", [(1,)], 164),
            (client, "INSERT INTO missing VALUES", [(1,)], 60),
            (client, "INSERT INTO t (missing) VALUES", [(1,)], 16),
            (client, "INSERT INTO t FORMAT CSV 1\nx", None, 117),
            (client, "INSERT INTO log VALUES", [(0,)], 469),
            (client, "SELECT throwIf(1)", None, 395),
        ]
        for who, statement, rows, expected in cases:
            got = code(
                lambda who=who, statement=statement, rows=rows: who.execute(
                    statement, rows
                )
            )
            assert got == expected, (database, statement, got)
        assert client.execute("SELECT count() FROM t") == [(0,)]


def large():
    """Past the limit of 1 MiB, as many blocks and as one."""
    rows = [(number, "x" * 1000) for number in range(3000)]
    for table in ("t", "u"):
        connect().execute(
            f"CREATE TABLE {table} (id UInt16, s String) ENGINE MergeTree ORDER BY id"
        )
    for compression in (False, "lz4"):
        for block_rows in (100, 3000):
            client = connect(
                compression=compression, settings={"insert_block_size": block_rows}
            )
            client.execute("INSERT INTO u VALUES", rows)
            # The same connection is still watched.
            client.execute("INSERT INTO t VALUES", rows[:1])
            client.execute("INSERT INTO t VALUES", rows)
    assert client.execute("SELECT count(), sum(length(s)) FROM u") == [
        (12000, 12000000)
    ]
    assert client.execute("SELECT count() FROM t") == [(3000,)]


globals()[SCENARIO]()
