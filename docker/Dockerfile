# Both images have this Python, so the archive that one packs works on the other.
ARG PYTHON=3.14

# The jars, launcher and configuration of `make cluster`, which the tests run on.
FROM maven:3-eclipse-temurin-25 AS distribution
COPY cluster/pom.xml /build/
RUN mvn -q -B -f /build/pom.xml dependency:copy-dependencies -DincludeScope=runtime \
    -DoutputDirectory=/opt/hadoop/share/hadoop/tools/lib
WORKDIR /opt/hadoop
COPY cluster/launcher.sh /build/
COPY cluster/conf/ docker/layout.xml etc/hadoop/
RUN for command in hadoop hdfs yarn mapred; do install -D /build/launcher.sh bin/$command; done \
    && for pages in hdfs datanode static; do mkdir -p etc/hadoop/webapps/$pages; done \
    && chmod -R a+rX .


# Every Hadoop daemon. A node has a bare Python and nothing of incommon.
FROM python:${PYTHON}-slim-trixie AS hadoop
RUN apt-get update && apt-get install -y --no-install-recommends curl procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home incommon \
    && install -d -o incommon /data
COPY --from=distribution /opt/java/openjdk /opt/java
COPY --from=distribution /opt/hadoop /opt/hadoop
ENV JAVA_HOME=/opt/java HADOOP_HOME=/opt/hadoop HADOOP_CONF_DIR=/opt/hadoop/etc/hadoop \
    PATH=/opt/hadoop/bin:$PATH
USER incommon


# Every Airflow component, with the Hadoop client and the nodes' archive.
FROM apache/airflow:slim-3.4.1-python${PYTHON} AS airflow
COPY --from=distribution /opt/java/openjdk /opt/java
COPY --from=distribution /opt/hadoop /opt/hadoop
ENV JAVA_HOME=/opt/java HADOOP_HOME=/opt/hadoop HADOOP_CONF_DIR=/opt/hadoop/etc/hadoop \
    PATH=$PATH:/opt/hadoop/bin
COPY --chown=airflow:root . /tmp/source
# uv reads pyproject.toml, which excludes the Kerberos bindings that need a compiler.
RUN cd /tmp/source \
    && pip install --no-cache-dir -c constraints.txt uv \
    && python -m uv pip install --no-cache --compile-bytecode -c constraints.txt \
        '.[hadoop]' 'psycopg[binary]' asyncpg \
    && cp dags/*.py /opt/airflow/dags/ \
    && cd /opt/airflow && rm -rf /tmp/source \
    && UV_NO_CACHE=1 incommon pack --output /opt/airflow/nodes.tar.gz
