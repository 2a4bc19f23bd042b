<?xml version="1.0" encoding="UTF-8"?>
<!-- Addresses and directories under Compose. All other settings are those of cluster/conf. -->
<configuration>
  <property name="fs.defaultFS" value="hdfs://namenode:8020"/>
  <property name="dfs.namenode.http-address" value="namenode:9870"/>
  <property name="dfs.datanode.hostname" value="datanode"/>
  <property name="yarn.resourcemanager.hostname" value="resourcemanager"/>
  <property name="yarn.nodemanager.hostname" value="nodemanager"/>
  <property name="mapreduce.jobhistory.address" value="historyserver:10020"/>
  <property name="mapreduce.jobhistory.webapp.address" value="historyserver:19888"/>
  <property name="yarn.log.server.url" value="http://historyserver:19888/jobhistory/logs"/>

  <property name="hadoop.tmp.dir" value="/data"/>
  <property name="yarn.nodemanager.log-dirs" value="/data/containers"/>
  <property name="yarn.nodemanager.user-home-dir" value="/data"/>
  <property name="yarn.application.classpath"
            value="/opt/hadoop/share/hadoop/tools/lib/*,/opt/hadoop/etc/hadoop"/>
  <property name="mapreduce.application.classpath"
            value="/opt/hadoop/share/hadoop/tools/lib/*,/opt/hadoop/etc/hadoop"/>
</configuration>
