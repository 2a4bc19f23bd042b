#!/bin/sh
# Writes new secrets for docker-compose.yaml to .env, readable only by you, and creates the inbox.
set -eu
if [ -e .env ]; then
    echo ".env exists, and the database may depend on it. Delete it to get new secrets." >&2
    exit 1
fi
mkdir -p inbox

generate_secret() { head -c "$1" /dev/urandom | base64 | tr -d '\n' | tr '+/' '-_'; }
umask 077
cat > .env <<END
POSTGRES_PASSWORD=$(generate_secret 24)
AIRFLOW_ADMIN_PASSWORD=$(generate_secret 18)
AIRFLOW_FERNET_KEY=$(generate_secret 32)
AIRFLOW_JWT_SECRET=$(generate_secret 66)
AIRFLOW_SECRET_KEY=$(generate_secret 33)
END
echo "Wrote .env. Log in to Airflow as admin, with its AIRFLOW_ADMIN_PASSWORD." >&2
