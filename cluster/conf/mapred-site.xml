<?xml version="1.0" encoding="UTF-8"?>
<!-- Shared by the local cluster and Docker. Each has its own layout.xml: addresses and directories. -->
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <xi:include href="layout.xml"/>
  <property name="mapreduce.framework.name" value="yarn"/>

  <!-- The master runs for seconds, too briefly to benefit from the optimizing compiler.
       With one processor, the JVM selects the serial collector unless another is named. -->
  <property name="yarn.app.mapreduce.am.resource.mb" value="1024"/>
  <property name="yarn.app.mapreduce.am.command-opts"
            value="-Xmx600m -XX:TieredStopAtLevel=1 -XX:ActiveProcessorCount=1"/>

  <!-- A waiting reducer would take one of the two task slots from a mapper. -->
  <property name="mapreduce.job.reduce.slowstart.completedmaps" value="1.0"/>

  <!-- Fast polling, as in yarn-site.xml. -->
  <property name="yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms" value="100"/>
  <property name="mapreduce.client.progressmonitor.pollinterval" value="100"/>
  <property name="mapreduce.client.completion.pollinterval" value="100"/>

  <!-- With one node there is nowhere faster to run a second copy of a task. -->
  <property name="mapreduce.map.speculative" value="false"/>
  <property name="mapreduce.reduce.speculative" value="false"/>
  <property name="mapreduce.client.submit.file.replication" value="1"/>
</configuration>
