# Airflow on PostgreSQL, with a one-node Hadoop. See docs/how-to/hadoop.md.
#
#   docker/make-env.sh && docker compose up --build --wait
#
# Hadoop has no authentication here, so every port is published on loopback only.
name: incommon

x-health: &health
  interval: 10s
  timeout: 20s
  retries: 6
  start_period: 90s

x-healthy: &healthy
  condition: service_healthy

x-hadoop: &hadoop
  build: {context: ., dockerfile: docker/Dockerfile, target: hadoop}
  init: true
  restart: unless-stopped

x-airflow: &airflow
  build: {context: ., dockerfile: docker/Dockerfile, target: airflow}
  restart: unless-stopped
  environment: &airflow-environment
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run docker/make-env.sh}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run docker/make-env.sh}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run docker/make-env.sh}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run docker/make-env.sh}@postgres/airflow
    AIRFLOW_CONN_WEBHDFS_DEFAULT: webhdfs://incommon@namenode:9870
    HADOOP_USER_NAME: incommon
    INCOMMON_INBOX: /opt/airflow/inbox
    INCOMMON_ROOT: hdfs://namenode:8020/user/incommon/warehouse
    INCOMMON_WEBHDFS_URLS: http://namenode:9870
    INCOMMON_ARCHIVE: /opt/airflow/nodes.tar.gz
  volumes:
    - ./inbox:/opt/airflow/inbox:ro
    - airflow-logs:/opt/airflow/logs
  depends_on: &migrated
    migrate: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      test: pg_isready --host localhost --username airflow

  migrate:
    <<: *airflow
    command: db migrate
    restart: "no"
    depends_on: {postgres: *healthy}

  api-server:
    <<: *airflow
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run docker/make-env.sh}
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
    command:
      - bash
      - -c
      - |
        (umask 077; printf '{"admin": "%s"}\n' "$$ADMIN_PASSWORD" > /opt/airflow/passwords.json)
        exec airflow api-server
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: curl --fail --silent http://localhost:8080/api/v2/monitor/health

  dag-processor:
    <<: *airflow
    command: dag-processor
    healthcheck:
      <<: *health
      test: airflow jobs check --job-type DagProcessorJob --local

  scheduler:
    <<: *airflow
    command: scheduler --skip-serve-logs
    depends_on:
      <<: *migrated
      api-server: *healthy
      nodemanager: *healthy
      historyserver: *healthy
    healthcheck:
      <<: *health
      test: airflow jobs check --job-type SchedulerJob --local

  namenode:
    <<: *hadoop
    hostname: namenode
    command:
      - sh
      - -c
      - "[ -d /data/dfs/name/current ] || hdfs namenode -format -nonInteractive; exec hdfs namenode"
    volumes: ["namenode:/data"]
    healthcheck:
      <<: *health
      test: curl --fail --silent 'http://namenode:9870/webhdfs/v1/?op=GETFILESTATUS'

  datanode:
    <<: *hadoop
    hostname: datanode
    command: hdfs datanode
    volumes: ["datanode:/data"]
    depends_on: {namenode: *healthy}
    healthcheck:
      <<: *health
      test: curl --fail --silent http://namenode:9870/jmx | grep -q '"NumLiveDataNodes" *. 1'

  resourcemanager:
    <<: *hadoop
    hostname: resourcemanager
    command: yarn resourcemanager
    ports: ["127.0.0.1:8088:8088"]
    depends_on: {datanode: *healthy}
    healthcheck:
      <<: *health
      test: curl --fail --silent http://resourcemanager:8088/ws/v1/cluster/info

  nodemanager:
    <<: *hadoop
    hostname: nodemanager
    command: yarn nodemanager
    depends_on: {resourcemanager: *healthy}
    healthcheck:
      <<: *health
      test: curl --fail --silent http://nodemanager:8042/ws/v1/node/info

  historyserver:
    <<: *hadoop
    hostname: historyserver
    command: mapred historyserver
    ports: ["127.0.0.1:19888:19888"]
    depends_on: {datanode: *healthy}
    healthcheck:
      <<: *health
      test: curl --fail --silent http://historyserver:19888/ws/v1/history/info

volumes:
  airflow-logs:
  datanode:
  namenode:
  postgres:
