<?xml version="1.0" encoding="UTF-8"?>
<!-- The broker and the Connect worker of `cargo xtask interop connector`. Nothing is built from
     this file: Maven only resolves the class path. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId>
  <artifactId>connector-interop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <kafka.version>3.9.1</kafka.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-reload4j</artifactId>
      <version>1.7.36</version>
    </dependency>
    <!-- ZooKeeper's classes carry these annotations, and javac warns if it cannot find them. -->
    <dependency>
      <groupId>com.github.spotbugs</groupId>
      <artifactId>spotbugs-annotations</artifactId>
      <version>4.8.6</version>
    </dependency>
  </dependencies>
</project>
