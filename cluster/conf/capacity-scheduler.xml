<?xml version="1.0" encoding="UTF-8"?>
<!-- One queue, which has the whole cluster. -->
<configuration>
  <property name="yarn.scheduler.capacity.root.queues" value="default"/>
  <property name="yarn.scheduler.capacity.root.default.capacity" value="100"/>

  <!-- Masters may never take the last 2 GB, or no task could start. -->
  <property name="yarn.scheduler.capacity.maximum-am-resource-percent" value="0.62"/>

  <!-- Data is never nearer to another node. -->
  <property name="yarn.scheduler.capacity.node-locality-delay" value="-1"/>
</configuration>
