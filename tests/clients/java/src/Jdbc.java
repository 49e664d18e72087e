import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.util.ArrayList;
import java.util.List;

/** An application's use of JDBC: typed parameters, in batches. */
final class Jdbc {
  private Jdbc() {}

  static Connection connect(String url) throws SQLException {
    return DriverManager.getConnection(url, Suite.USER, Suite.PASSWORD);
  }

  static void play(String url, String table) throws Exception {
    try (Connection connection = connect(url)) {
      Suite.expect("a valid connection", true, connection.isValid(30));
      for (int batch : new int[] {0, 1, 2, 3, 0}) {
        insert(connection, table, batch);
      }
      Suite.Action missing = () -> update(connection, "INSERT INTO missing VALUES (1)");
      Suite.expect("no table", 60, Suite.failure(SQLException.class, missing).getErrorCode());
      Suite.expect("names", Payment.allNames(), names(connection, table));
    }
  }

  private static void insert(Connection connection, String table, int batch) throws SQLException {
    String sql = "INSERT INTO " + table + " VALUES (?, ?, ?, ?, ?, ?, ?)";
    try (PreparedStatement insert = connection.prepareStatement(sql)) {
      for (Payment row : Payment.batch(batch)) {
        insert.setInt(1, row.id());
        insert.setString(2, row.name());
        insert.setBigDecimal(3, row.amount());
        insert.setString(4, "EUR");
        insert.setTimestamp(5, Timestamp.from(row.at()));
        insert.setString(6, row.note());
        insert.setArray(7, connection.createArrayOf("String", row.tags()));
        insert.addBatch();
      }
      Suite.expect("results of the batch", 100, insert.executeBatch().length);
    }
  }

  private static void update(Connection connection, String sql) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      statement.executeUpdate(sql);
    }
  }

  private static List<String> names(Connection connection, String table) throws SQLException {
    List<String> names = new ArrayList<>();
    try (Statement statement = connection.createStatement();
        ResultSet rows = statement.executeQuery("SELECT name FROM " + table + " ORDER BY id")) {
      while (rows.next()) {
        names.add(rows.getString(1));
      }
    }
    return names;
  }
}
