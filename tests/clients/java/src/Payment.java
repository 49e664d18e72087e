import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** A row of the payments table, and its spelling in each format that the Kafka connector sends. */
record Payment(int id) {
  static List<Payment> batch(int number) {
    return IntStream.range(100 * number, 100 * number + 100).mapToObj(Payment::new).toList();
  }

  static List<String> allNames() {
    return IntStream.range(0, 400).mapToObj(id -> new Payment(id).name()).toList();
  }

  String name() {
    return "it's \"é\"\t\\" + id;
  }

  BigDecimal amount() {
    return BigDecimal.valueOf(100L * id + 25, 2);
  }

  Instant at() {
    return Instant.ofEpochSecond(1767225600L + id);
  }

  String note() {
    return id % 2 == 1 ? "odd" : null;
  }

  String[] tags() {
    return new String[] {"a", Integer.toString(id)};
  }

  byte[] encode(String format) {
    return switch (format) {
      case "RowBinary" -> binary(new byte[0]);
      case "RowBinaryWithDefaults" -> binary(new byte[] {0});
      case "JSONEachRow" -> json().getBytes(UTF_8);
      case "CSV" -> line(",", csvQuoted(name()), csvQuoted(tagsLiteral()));
      case "TSV" -> line("\t", escapedName(), tagsLiteral());
      default -> throw new IllegalArgumentException(format);
    };
  }

  private byte[] binary(byte[] cellPrefix) {
    ByteBuffer row = ByteBuffer.allocate(128).order(ByteOrder.LITTLE_ENDIAN);
    row.put(cellPrefix).putInt(id);
    putShortString(row.put(cellPrefix), name());
    row.put(cellPrefix).putLong(amount().unscaledValue().longValueExact());
    putShortString(row.put(cellPrefix), "EUR");
    row.put(cellPrefix).putInt((int) at().getEpochSecond());
    row.put(cellPrefix).put((byte) (note() == null ? 1 : 0));
    if (note() != null) {
      putShortString(row, note());
    }
    row.put(cellPrefix).put((byte) tags().length);
    for (String tag : tags()) {
      putShortString(row, tag);
    }
    return Arrays.copyOf(row.array(), row.position());
  }

  private static void putShortString(ByteBuffer row, String text) {
    byte[] bytes = text.getBytes(UTF_8);
    row.put((byte) bytes.length).put(bytes);
  }

  /** As the connector's: keys in any order, no nulls, and nothing between one row and the next. */
  private String json() {
    String note = note() == null ? "" : "\"note\":\"" + note() + "\",";
    return """
        {%s"tags":["a","%s"],"at":%s,"currency":"EUR","amount":%s,"name":"%s","id":%s}"""
        .formatted(
            note, id, at().getEpochSecond(), amount(), escapedName().replace("\"", "\\\""), id);
  }

  private byte[] line(String separator, String name, String tags) {
    String note = note() == null ? "\\N" : note();
    List<Object> cells = List.of(id, name, amount(), "EUR", at().getEpochSecond(), note, tags);
    String line = String.join(separator, cells.stream().map(Object::toString).toList());
    return (line + "\n").getBytes(UTF_8);
  }

  private String escapedName() {
    return name().replace("\\", "\\\\").replace("\t", "\\t");
  }

  private String tagsLiteral() {
    return "['" + String.join("','", tags()) + "']";
  }

  private static String csvQuoted(String text) {
    return '"' + text.replace("\"", "\"\"") + '"';
  }
}
