import java.io.ByteArrayOutputStream;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** What clickhouse-kafka-connect asks of either generation of the Java client. */
abstract class ConnectorCalls {
  static final Map<String, String> INSERT_SETTINGS =
      Map.of(
          "input_format_skip_unknown_fields", "1",
          "wait_end_of_query", "1",
          "async_insert", "0",
          "send_progress_in_http_headers", "1");

  private static final List<String> FORMATS =
      List.of("RowBinary", "RowBinaryWithDefaults", "JSONEachRow", "CSV", "TSV");

  abstract boolean ping();

  /** The first column of a result that is read as RowBinaryWithNamesAndTypes. */
  abstract List<String> strings(String sql) throws Exception;

  /** The lines of a DESCRIBE that is read as JSONEachRow, with subcolumns. */
  abstract List<String> describe(String sql) throws Exception;

  /** Returns the summary's count of written rows. */
  abstract long insert(String table, String format, String token, byte[] data) throws Exception;

  /** ClickHouse's code, from the exception that the connector looks for. */
  abstract int errorCode(Suite.Action action) throws Exception;

  final void play(String table) throws Exception {
    startUp(table);
    // The last batch is the first again under another token, as after a rebalance.
    for (int step = 0; step < FORMATS.size(); step++) {
      String format = FORMATS.get(step);
      long written = insert(table, format, "payments-0-" + step, encode(step % 4, format));
      Suite.expect("rows written as " + format, 100L, written);
    }
    byte[] whole = encode(4, "RowBinary");
    byte[] cut = Arrays.copyOf(whole, whole.length - 1);
    Suite.expect("no table", 60, errorCode(() -> insert("missing", "RowBinary", "a", whole)));
    // On this code the connector describes the table anew.
    Suite.expect("a cut row", 33, errorCode(() -> insert(table + "_refused", "RowBinary", "b", cut)));
    Suite.expect("names", Payment.allNames(), strings("SELECT name FROM " + table + " ORDER BY id"));
  }

  private void startUp(String table) throws Exception {
    Suite.expect("ping", true, ping());
    Suite.expect("a version", true, strings("SELECT VERSION()").get(0).matches("\\d+\\.\\d+\\..*"));
    String tables =
        "select table, database, count(*) as col_count from system.columns"
            + " where database = 'clients' group by database, table";
    Suite.expect("the table is listed", true, strings(tables).contains(table));
    List<String> columns = describe("DESCRIBE TABLE `clients`.`" + table + "`");
    long whole = columns.stream().filter(line -> line.contains("\"is_subcolumn\":0")).count();
    Suite.expect("columns", 7L, whole);
  }

  private static byte[] encode(int batch, String format) {
    ByteArrayOutputStream data = new ByteArrayOutputStream();
    Payment.batch(batch).forEach(row -> data.writeBytes(row.encode(format)));
    return data.toByteArray();
  }
}
