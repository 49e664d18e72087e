import java.util.Objects;

/**
 * Drives one of the Java clients through weir.
 *
 * <p>Arguments: the case, which is also the table's name, and weir's address.
 */
final class Suite {
  static final String DATABASE = "clients";
  static final String USER = "sink";
  static final String PASSWORD = "sink-secret";

  private Suite() {}

  public static void main(String[] arguments) throws Exception {
    String table = arguments[0];
    String address = arguments[1];
    String jdbcUrl = "jdbc:clickhouse://" + address + "/" + DATABASE;
    switch (table) {
      case "java_v1" -> new ClientV1(address).play(table);
      case "java_v2" -> new ClientV2(address).play(table);
      case "jdbc" -> Jdbc.play(jdbcUrl, table);
      case "jdbc_row_binary" -> Jdbc.play(jdbcUrl + "?beta.row_binary_for_simple_insert=true", table);
      case "datax", "datax_legacy" -> new CopyJob(jdbcUrl, table).play();
      default -> throw new IllegalArgumentException("no case is named " + table);
    }
  }

  static void expect(String what, Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError(what + ": expected " + expected + ", but got " + actual);
    }
  }

  /** Runs the action, and returns the exception of this class among the causes of its failure. */
  static <E extends Exception> E failure(Class<E> type, Action action) throws Exception {
    try {
      action.run();
    } catch (Exception thrown) {
      for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
        if (type.isInstance(cause)) {
          return type.cast(cause);
        }
      }
      throw thrown;
    }
    throw new AssertionError("no " + type.getSimpleName() + " was thrown");
  }

  interface Action {
    void run() throws Exception;
  }
}
