"""Drives clickhouse-connect or clickhouse-driver through weir.

Arguments: the case, which is also the table's name, and weir's address.
"""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

import clickhouse_connect
import clickhouse_driver
from clickhouse_connect.driver.exceptions import DatabaseError
from clickhouse_driver.errors import ServerException

TABLE, ADDRESS = sys.argv[1:]
LOGIN = f"sink:sink-secret@{ADDRESS}/clients"
REFUSED = f"{TABLE}_refused"
BATCHES = (0, 1, 2, 3, 0)
QUERY = f"SELECT * FROM {TABLE} ORDER BY id"


def payment(number: int) -> tuple[object, ...]:
    return (
        number,
        f'it\'s "é"\t\\{number}',
        number + Decimal("0.25"),
        "EUR",
        datetime.fromtimestamp(1767225600 + number, UTC),
        "odd" if number % 2 else None,
        ["a", str(number)],
    )


def batch(number: int) -> list[tuple[object, ...]]:
    return [payment(100 * number + row) for row in range(100)]


def error_code(action: Callable[[], object]) -> int | None:
    try:
        action()
    except (DatabaseError, ServerException) as error:
        return error.code
    return None


def connect() -> list[tuple[object, ...]]:
    client = clickhouse_connect.get_client(dsn=f"http://{LOGIN}", tz_mode="aware")
    assert client.ping()
    for number in BATCHES:
        assert client.insert(TABLE, batch(number)).written_rows == 100
    assert error_code(lambda: client.insert("missing", batch(0))) == 60
    assert error_code(lambda: client.raw_insert(REFUSED, ["id"], "x", fmt="CSV")) == 117
    return [tuple(row) for row in client.query(QUERY).result_rows]


def driver() -> list[tuple[object, ...]]:
    client = clickhouse_driver.Client.from_url(f"clickhouse://{LOGIN}?compression=lz4")
    for number in BATCHES:
        assert client.execute(f"INSERT INTO {TABLE} VALUES", batch(number)) == 100
    missing = "INSERT INTO missing VALUES"
    assert error_code(lambda: client.execute(missing, batch(0))) == 60
    return list(client.execute(QUERY))


stored = {"clickhouse_connect": connect, "clickhouse_driver": driver}[TABLE]()
assert stored == [payment(number) for number in range(400)], stored[:2]
