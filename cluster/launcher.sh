#!/bin/sh
# Hadoop's jars come without its scripts. This one is installed as hadoop, hdfs, yarn and
# mapred, and has only subcommands of the real ones, so that nothing can depend on it.
set -eu
HADOOP_HOME=$(cd "$(dirname "$0")/.." && pwd)
export HADOOP_HOME
command=$(basename "$0")
subcommand=${1:-}
[ $# -eq 0 ] || shift
libraries="$HADOOP_HOME/share/hadoop/tools/lib/*:$HADOOP_HOME/etc/hadoop"
# A client runs for seconds, too briefly to benefit from the optimizing compiler.
# With one processor, the JVM selects the serial collector unless HADOOP_CLIENT_OPTS names another.
options="-XX:TieredStopAtLevel=1 -XX:ActiveProcessorCount=1 ${HADOOP_CLIENT_OPTS:-}"
daemon="-Xmx768m -XX:+UseSerialGC"
idle_daemon="$daemon -XX:TieredStopAtLevel=1"

case "$command $subcommand" in
    "hadoop classpath") echo "$libraries"; exit ;;
    "hadoop fs" | "hdfs dfs") class=fs.FsShell ;;
    "hadoop jar") class=util.RunJar ;;
    "hadoop job") class=mapred.JobClient ;;
    "hadoop version") class=util.VersionInfo ;;
    "hdfs haadmin") class=hdfs.tools.DFSHAAdmin ;;
    "yarn application") class=yarn.client.cli.ApplicationCLI; set -- application "$@" ;;
    "yarn logs") class=yarn.client.cli.LogsCLI ;;
    "hdfs namenode") class=hdfs.server.namenode.NameNode; options=$idle_daemon ;;
    "hdfs datanode") class=hdfs.server.datanode.DataNode; options=$daemon ;;
    "yarn nodemanager") class=yarn.server.nodemanager.NodeManager; options=$idle_daemon ;;
    "yarn resourcemanager")
        class=yarn.server.resourcemanager.ResourceManager; options=$idle_daemon ;;
    "mapred historyserver") class=mapreduce.v2.hs.JobHistoryServer; options=$idle_daemon ;;
    *) echo "$command: the local cluster has no command '$subcommand'" >&2; exit 2 ;;
esac

if [ -e "$HADOOP_HOME/classes.jsa" ]; then  # see jvm.py
    options="$options -XX:SharedArchiveFile=$HADOOP_HOME/classes.jsa"
fi

# The JVM logs to stdout by default, where `hadoop fs -cat` writes data.
logging="-Xlog:disable -Xlog:all=warning,cds*=off,aot*=off:stderr"
# Hadoop uses reflection, JNI and sun.misc.Unsafe, which Java 25 restricts or warns about.
access="--add-opens=java.base/java.lang=ALL-UNNAMED --enable-native-access=ALL-UNNAMED"
access="$access --sun-misc-unsafe-memory-access=allow"

# shellcheck disable=SC2086  # the options are several words
exec "${JAVA_HOME:+$JAVA_HOME/bin/}java" $logging $access \
    -Djava.net.preferIPv4Stack=true $options ${HADOOP_OPTS:-} \
    -cp "$libraries" "org.apache.hadoop.$class" "$@"
