import com.clickhouse.client.ClickHouseClient;
import com.clickhouse.client.ClickHouseException;
import com.clickhouse.client.ClickHouseNode;
import com.clickhouse.client.ClickHouseProtocol;
import com.clickhouse.client.ClickHouseRequest;
import com.clickhouse.client.ClickHouseResponse;
import com.clickhouse.data.ClickHouseDataStreamFactory;
import com.clickhouse.data.ClickHouseFormat;
import com.clickhouse.data.ClickHousePipedOutputStream;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Future;

/** The connector's default client. As there, each request gets a client and a connection. */
@SuppressWarnings("deprecation") // All of this generation is deprecated.
final class ClientV1 extends ConnectorCalls {
  private static final int PING_TIMEOUT_MS = 30_000;

  private final ClickHouseNode server;

  ClientV1(String address) {
    Map<String, String> login = Map.of("user", Suite.USER, "password", Suite.PASSWORD);
    server = ClickHouseNode.of("http://" + address + "/" + Suite.DATABASE, login);
  }

  private static ClickHouseClient open() {
    return ClickHouseClient.newInstance(ClickHouseProtocol.HTTP);
  }

  @Override
  boolean ping() {
    try (ClickHouseClient client = open()) {
      return client.ping(server, PING_TIMEOUT_MS);
    }
  }

  @Override
  List<String> strings(String sql) throws ClickHouseException {
    try (ClickHouseClient client = open()) {
      return read(client.read(server).format(ClickHouseFormat.RowBinaryWithNamesAndTypes), sql);
    }
  }

  @Override
  List<String> describe(String sql) throws ClickHouseException {
    try (ClickHouseClient client = open()) {
      ClickHouseRequest<?> request = client.read(server).format(ClickHouseFormat.JSONEachRow);
      return read(request.set("describe_include_subcolumns", true), sql);
    }
  }

  private static List<String> read(ClickHouseRequest<?> request, String sql)
      throws ClickHouseException {
    try (ClickHouseResponse response = request.query(sql).executeAndWait()) {
      return response.stream().map(row -> row.getValue(0).asString()).toList();
    }
  }

  @Override
  long insert(String table, String format, String token, byte[] data) throws Exception {
    try (ClickHouseClient client = open()) {
      ClickHouseRequest.Mutation request = client.read(server).write();
      request.table("`" + table + "`", UUID.randomUUID().toString());
      request.format(ClickHouseFormat.valueOf(format)).set("insert_deduplication_token", token);
      INSERT_SETTINGS.forEach(request::set);
      Future<ClickHouseResponse> reply;
      try (ClickHousePipedOutputStream pipe =
          ClickHouseDataStreamFactory.getInstance().createPipedOutputStream(request.getConfig())) {
        reply = request.data(pipe.getInputStream()).execute();
        pipe.write(data);
      }
      try (ClickHouseResponse response = reply.get()) {
        return response.getSummary().getWrittenRows();
      }
    }
  }

  @Override
  int errorCode(Suite.Action action) throws Exception {
    return Suite.failure(ClickHouseException.class, action).getErrorCode();
  }
}
