import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.Date;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.IntStream;

/** The calls of a DataX job: channels that write batches at once, then read ranges of the key. */
final class CopyJob {
  private static final int CHANNELS = 4;
  private static final int SMALL_BATCH = 2048;
  private static final int LARGE_BATCH = 8192;
  private static final int CHANNEL_ROWS = SMALL_BATCH + LARGE_BATCH;
  /** The record whose price is no number. */
  private static final int DIRTY_ID = 50_000;
  private static final String COLUMNS =
      "id,account,shop,quantity,status,price,fee,rate,"
          + "currency,country,reference,remark,ordered,due,created,updated";

  private final String url;
  private final String table;

  CopyJob(String url, String table) {
    this.url = url;
    this.table = table;
  }

  void play() throws Exception {
    onEachChannel((connection, channel) -> readColumnTypes(connection));
    onEachChannel(
        (connection, channel) -> {
          write(connection, channel * CHANNEL_ROWS, SMALL_BATCH);
          write(connection, channel * CHANNEL_ROWS + SMALL_BATCH, LARGE_BATCH);
        });
    try (Connection connection = Jdbc.connect(url)) {
      write(connection, 0, SMALL_BATCH);
      // The legacy driver cannot find the code in today's messages, so the text is checked.
      // It is 6 for VALUES and 27 for TabSeparated.
      CopyJob refused = new CopyJob(url, table + "_refused");
      Suite.Action dirty = () -> refused.write(connection, DIRTY_ID - 1, 2);
      String error = Suite.failure(SQLException.class, dirty).getMessage();
      Suite.expect(error, true, error.matches("(?s).*Code: (6|27)\\. .*'free.*"));
      splitAndRead(connection);
    }
  }

  private void readColumnTypes(Connection connection) throws SQLException {
    try (Statement statement = connection.createStatement();
        ResultSet none =
            statement.executeQuery("select " + COLUMNS + " from " + table + " where 1=2")) {
      Suite.expect("columns", 16, none.getMetaData().getColumnCount());
    }
  }

  private static List<Object> order(long id) {
    LocalDate day = LocalDate.of(2026, 1, 1).plusDays(id % 28);
    return List.of(
        id,
        id * 1_000_003,
        id % 1000,
        id % 100 - 50,
        id % 5,
        id == DIRTY_ID ? "free" : BigDecimal.valueOf(id * 101, 2),
        BigDecimal.valueOf(-id, 6),
        id / 4.0,
        "EUR",
        "DE",
        "order-" + id,
        "it's \"é\"\t\\" + id,
        Date.valueOf(day),
        Date.valueOf(day.plusDays(30)),
        new Timestamp((1767225600 + id) * 1000),
        new Timestamp((1767225600 + 2 * id) * 1000));
  }

  private void write(Connection connection, int first, int rows) throws SQLException {
    String sql = "INSERT INTO " + table + " (" + COLUMNS + ") VALUES(?" + ",?".repeat(15) + ")";
    try (PreparedStatement insert = connection.prepareStatement(sql)) {
      for (int id = first; id < first + rows; id++) {
        int position = 0;
        for (Object value : order(id)) {
          bind(insert, ++position, value);
        }
        insert.addBatch();
      }
      Suite.expect("results of the batch", rows, insert.executeBatch().length);
    }
  }

  /** DataX binds numbers as their text. */
  private static void bind(PreparedStatement insert, int position, Object value)
      throws SQLException {
    if (value instanceof Date date) {
      insert.setDate(position, date);
    } else if (value instanceof Timestamp timestamp) {
      insert.setTimestamp(position, timestamp);
    } else {
      insert.setString(position, value.toString());
    }
  }

  private void splitAndRead(Connection connection) throws Exception {
    try (Statement statement = connection.createStatement();
        ResultSet range = statement.executeQuery("SELECT MIN(id),MAX(id) FROM " + table)) {
      range.next();
      List<Long> expected = List.of(0L, CHANNELS * CHANNEL_ROWS - 1L);
      Suite.expect("the key's range", expected, List.of(range.getLong(1), range.getLong(2)));
    }
    onEachChannel((reader, channel) -> readRange(reader, channel * CHANNEL_ROWS));
  }

  private void readRange(Connection connection, long first) throws SQLException {
    String sql =
        "select %s from %s where (%s <= id AND id < %s) order by id"
            .formatted(COLUMNS, table, first, first + CHANNEL_ROWS);
    long id = first;
    try (Statement statement = connection.createStatement();
        ResultSet rows = statement.executeQuery(sql)) {
      for (; rows.next(); id++) {
        List<Object> sent = order(id);
        Suite.expect("id", sent.get(0), rows.getLong("id"));
        Suite.expect("price", sent.get(5), rows.getBigDecimal("price").setScale(2));
        Suite.expect("remark", sent.get(11), rows.getString("remark"));
        Suite.expect("ordered", sent.get(12), rows.getDate("ordered"));
        Suite.expect("created", sent.get(14), rows.getTimestamp("created"));
      }
    }
    Suite.expect("the end of the range", first + CHANNEL_ROWS, id);
  }

  private void onEachChannel(Task task) throws Exception {
    List<Callable<Void>> channels = new ArrayList<>();
    IntStream.range(0, CHANNELS).forEach(channel -> channels.add(() -> run(task, channel)));
    ExecutorService threads = Executors.newFixedThreadPool(CHANNELS);
    try {
      for (Future<Void> outcome : threads.invokeAll(channels)) {
        outcome.get();
      }
    } finally {
      threads.shutdown();
    }
  }

  private Void run(Task task, int channel) throws SQLException {
    try (Connection connection = Jdbc.connect(url)) {
      task.run(connection, channel);
    }
    return null;
  }

  private interface Task {
    void run(Connection connection, int channel) throws SQLException;
  }
}
