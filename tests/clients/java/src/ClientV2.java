import static java.nio.charset.StandardCharsets.UTF_8;

import com.clickhouse.client.api.Client;
import com.clickhouse.client.api.ServerException;
import com.clickhouse.client.api.insert.InsertResponse;
import com.clickhouse.client.api.insert.InsertSettings;
import com.clickhouse.client.api.query.QueryResponse;
import com.clickhouse.client.api.query.QuerySettings;
import com.clickhouse.data.ClickHouseFormat;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.util.List;
import java.util.UUID;

/** The client that the connector uses with {@code client_version=V2}. */
// Its close() declares Exception, and ClickHouseFormat is deprecated with no successor.
@SuppressWarnings({"try", "deprecation"})
final class ClientV2 extends ConnectorCalls {
  private final Client client;

  ClientV2(String address) {
    client =
        new Client.Builder()
            .addEndpoint("http://" + address)
            .setUsername(Suite.USER)
            .setPassword(Suite.PASSWORD)
            .setDefaultDatabase(Suite.DATABASE)
            .build();
  }

  @Override
  boolean ping() {
    return client.ping();
  }

  @Override
  List<String> strings(String sql) {
    return client.queryAll(sql).stream().map(row -> row.getString(1)).toList();
  }

  @Override
  List<String> describe(String sql) throws Exception {
    QuerySettings settings = new QuerySettings().setFormat(ClickHouseFormat.JSONEachRow);
    settings.serverSetting("describe_include_subcolumns", "1");
    try (QueryResponse response = client.query(sql, settings).get()) {
      return new String(response.getInputStream().readAllBytes(), UTF_8).lines().toList();
    }
  }

  @Override
  long insert(String table, String format, String token, byte[] data) throws Exception {
    InsertSettings settings = new InsertSettings().setDeduplicationToken(token);
    settings.setQueryId(UUID.randomUUID().toString());
    INSERT_SETTINGS.forEach(settings::serverSetting);
    InputStream body = new ByteArrayInputStream(data);
    try (InsertResponse response =
        client.insert("`" + table + "`", body, ClickHouseFormat.valueOf(format), settings).get()) {
      return response.getWrittenRows();
    }
  }

  @Override
  int errorCode(Suite.Action action) throws Exception {
    return Suite.failure(ServerException.class, action).getCode();
  }
}
