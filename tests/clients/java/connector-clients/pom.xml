<?xml version="1.0" encoding="UTF-8"?>
<!-- The versions that clickhouse-kafka-connect 1.3.9 and 1.5.0 ship. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>weir</groupId>
    <artifactId>client-suites</artifactId>
    <version>0</version>
  </parent>
  <artifactId>connector-clients</artifactId>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>com.clickhouse</groupId>
      <artifactId>clickhouse-http-client</artifactId>
      <version>0.9.5</version>
    </dependency>
    <dependency>
      <groupId>com.clickhouse</groupId>
      <artifactId>client-v2</artifactId>
      <version>0.9.5</version>
    </dependency>
    <dependency>
      <groupId>org.apache.httpcomponents.client5</groupId>
      <artifactId>httpclient5</artifactId>
      <version>5.5.1</version>
    </dependency>
  </dependencies>
</project>
