<clickhouse>
  <display_name from_env="REPLICA"/>
  <interserver_http_host from_env="REPLICA"/>
  <macros>
    <replica from_env="REPLICA"/>
  </macros>
  <zookeeper>
    <node>
      <host>keeper</host>
      <port>9181</port>
    </node>
  </zookeeper>
</clickhouse>
