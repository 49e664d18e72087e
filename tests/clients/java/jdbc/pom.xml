<?xml version="1.0" encoding="UTF-8"?>
<!-- The current JDBC driver. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>weir</groupId>
    <artifactId>client-suites</artifactId>
    <version>0</version>
  </parent>
  <artifactId>jdbc</artifactId>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>com.clickhouse</groupId>
      <artifactId>clickhouse-jdbc</artifactId>
      <version>0.11.2</version>
    </dependency>
  </dependencies>
</project>
