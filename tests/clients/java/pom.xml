<?xml version="1.0" encoding="UTF-8"?>
<!-- Each module is one class path, since the clients' versions exclude each other. Maven only
     resolves them, into the directory `out`; javac compiles src/. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId>
  <artifactId>client-suites</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>connector-clients</module>
    <module>jdbc</module>
    <module>legacy-jdbc</module>
  </modules>

  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputFile>${out}/${project.artifactId}.classpath</outputFile>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
