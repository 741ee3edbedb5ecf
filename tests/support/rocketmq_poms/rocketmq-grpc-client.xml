<?xml version="1.0" encoding="UTF-8"?>
<!-- The 5.x client, which speaks gRPC. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>siltmq</groupId>
  <artifactId>rocketmq-grpc-client</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-client-java</artifactId>
      <version>5.2.0</version>
    </dependency>
  </dependencies>
</project>
