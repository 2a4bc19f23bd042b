<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared by the local cluster and Docker. Each has its own layout.xml: addresses and directories. -->
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <xi:include href="layout.xml"/>

  <!-- Clients find a daemon that has just started without a long pause. -->
  <property name="ipc.client.connect.retry.interval" value="200"/>
  <property name="ipc.client.connect.max.retries" value="50"/>

  <!-- The default of 4 KB makes every stream slow. -->
  <property name="io.file.buffer.size" value="131072"/>
</configuration>
