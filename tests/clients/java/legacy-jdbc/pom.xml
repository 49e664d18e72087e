<?xml version="1.0" encoding="UTF-8"?>
<!-- The driver that DataX ships. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>weir</groupId>
    <artifactId>client-suites</artifactId>
    <version>0</version>
  </parent>
  <artifactId>legacy-jdbc</artifactId>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>ru.yandex.clickhouse</groupId>
      <artifactId>clickhouse-jdbc</artifactId>
      <version>0.2.4</version>
    </dependency>
  </dependencies>
</project>
