<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared by the local cluster and Docker. Each has its own layout.xml: addresses and directories. -->
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <xi:include href="layout.xml"/>

  <!-- There is one DataNode, so waiting for others is pointless. -->
  <property name="dfs.replication" value="1"/>
  <property name="dfs.namenode.safemode.extension" value="0"/>
  <property name="dfs.heartbeat.interval" value="1s"/>

  <!-- Closing a file waits for its last block to be reported; by default 400 ms at a time. -->
  <property name="dfs.client.block.write.locateFollowingBlock.initial.delay.ms" value="20"/>
  <property name="dfs.client.block.write.locateFollowingBlock.retries" value="10"/>

  <!-- Fewer, larger packets make a large output quicker to write. -->
  <property name="dfs.client-write-packet-size" value="1048576"/>

  <!-- For output_group and default ACLs. -->
  <property name="dfs.namenode.acls.enabled" value="true"/>
</configuration>
