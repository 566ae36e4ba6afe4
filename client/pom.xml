<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>saiplan</groupId>
  <artifactId>saiplan-parent</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>

  <modules>
    <module>java</module>
    <module>spark</module>
    <module>flink</module>
  </modules>

  <properties>
    <maven.compiler.release>11</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <proc>none</proc>
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <!-- path and classfile report on the engines' jars, not on ours. -->
            <arg>-Xlint:all,-path,-classfile</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <!-- Each module's "all" jar carries gRPC and protobuf under names that clash with nothing.
           junixsocket keeps its own, which its native library knows it by. -->
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <goals><goal>shade</goal></goals>
            <configuration>
              <shadedArtifactAttached>true</shadedArtifactAttached>
              <shadedClassifierName>all</shadedClassifierName>
              <createDependencyReducedPom>false</createDependencyReducedPom>
              <artifactSet>
                <excludes>
                  <exclude>com.google.android:annotations</exclude>
                  <exclude>com.google.code.findbugs:jsr305</exclude>
                  <exclude>org.codehaus.mojo:animal-sniffer-annotations</exclude>
                  <exclude>org.jspecify:jspecify</exclude>
                  <exclude>org.jetbrains:annotations</exclude>
                </excludes>
              </artifactSet>
              <filters>
                <filter>
                  <artifact>*:*</artifact>
                  <excludes>
                    <exclude>**/module-info.class</exclude>
                    <exclude>**/*.proto</exclude>
                    <exclude>**/*.kotlin_*</exclude>
                    <exclude>META-INF/MANIFEST.MF</exclude>
                    <exclude>META-INF/native-image/**</exclude>
                    <exclude>META-INF/proguard/**</exclude>
                    <exclude>META-INF/versions/**</exclude>
                  </excludes>
                </filter>
              </filters>
              <relocations>
                <relocation><pattern>com.google.</pattern><shadedPattern>saiplan.shaded.com.google.</shadedPattern></relocation>
                <relocation><pattern>io.grpc.</pattern><shadedPattern>saiplan.shaded.io.grpc.</shadedPattern></relocation>
                <relocation><pattern>io.perfmark.</pattern><shadedPattern>saiplan.shaded.io.perfmark.</shadedPattern></relocation>
                <relocation><pattern>kotlin.</pattern><shadedPattern>saiplan.shaded.kotlin.</shadedPattern></relocation>
                <relocation><pattern>okio.</pattern><shadedPattern>saiplan.shaded.okio.</shadedPattern></relocation>
                <relocation><pattern>org.apache.arrow.</pattern><shadedPattern>saiplan.shaded.org.apache.arrow.</shadedPattern></relocation>
              </relocations>
              <transformers>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
                <transformer implementation="org.apache.maven.plugins.shade.resource.ApacheNoticeResourceTransformer"/>
              </transformers>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
    </plugins>
  </build>
</project>
