<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared by the local cluster and Docker. Each has its own layout.xml: addresses and directories. -->
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <xi:include href="layout.xml"/>

  <!-- Capacity for two tasks of 2 GB and the masters of two jobs. -->
  <property name="yarn.nodemanager.resource.memory-mb" value="6656"/>
  <property name="yarn.scheduler.maximum-allocation-mb" value="4096"/>
  <property name="yarn.scheduler.minimum-allocation-mb" value="512"/>

  <!-- A JVM reserves far more address space than it uses. -->
  <property name="yarn.nodemanager.vmem-check-enabled" value="false"/>

  <!-- A workstation's disk is often more than 90% full. -->
  <property name="yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage"
            value="99.5"/>

  <!-- MapReduce's shuffle, and the logs from which a failed task's error is read. -->
  <property name="yarn.nodemanager.aux-services" value="mapreduce_shuffle"/>
  <property name="yarn.log-aggregation-enable" value="true"/>

  <!-- Fast polling, which one node can afford and a shared ResourceManager cannot. -->
  <property name="yarn.resourcemanager.nodemanagers.heartbeat-interval-ms" value="100"/>
  <property name="yarn.client.application-client-protocol.poll-interval-ms" value="50"/>
</configuration>
