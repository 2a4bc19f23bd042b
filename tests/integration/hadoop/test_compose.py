"""The checks of the Docker files that need no container engine."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from cluster.jvm import ADMIN_OPTIONS
from cluster.layout import find_free_ports, write_layout
from incommon.config_loader import load_settings

CHECKOUT = Path(__file__).parents[3]
COMPOSE_FILE = CHECKOUT / "docker-compose.yaml"
SERVICES = yaml.safe_load(COMPOSE_FILE.read_text())["services"]
# A layout sets only locations, and never behaviour.
LOCATION_SUFFIXES = ("address", "hostname", "url", "port", "dir", "dirs", "path", "defaultFS")


def read_property_names(file):
    return {element.get("name") for element in ElementTree.parse(file).iter("property")}


def make_env(directory):
    subprocess.run([CHECKOUT / "docker/make-env.sh"], cwd=directory, check=True)
    return dict(line.split("=", 1) for line in (directory / ".env").read_text().splitlines())


def test_the_images_take_the_tested_jars_launcher_and_settings():
    copies = [
        line.split()
        for line in (CHECKOUT / "docker/Dockerfile").read_text().splitlines()
        if line.startswith("COPY") and "--from" not in line
    ]
    sources = {token for tokens in copies for token in tokens[1:-1] if not token.startswith("--")}
    assert {"cluster/pom.xml", "cluster/launcher.sh", "cluster/conf/"} <= sources
    assert all((CHECKOUT / source).exists() for source in sources)


def test_the_image_has_the_airflow_that_is_tested():
    [version] = re.findall(
        r"apache/airflow:slim-([\d.]+)", (CHECKOUT / "docker/Dockerfile").read_text()
    )
    assert f"apache-airflow=={version}" in (CHECKOUT / "constraints.txt").read_text().splitlines()


def test_the_two_layouts_differ_only_in_locations_and_class_sharing(tmp_path):
    (tmp_path / "etc/hadoop").mkdir(parents=True)
    write_layout(tmp_path, find_free_ports(tmp_path))
    local = read_property_names(tmp_path / "etc/hadoop/layout.xml")
    all_names = local | read_property_names(CHECKOUT / "docker/layout.xml")
    ha_names = {name for name in local if ".local" in name or name == "dfs.nameservices"}
    assert {name for name in all_names - ha_names if not name.endswith(LOCATION_SUFFIXES)} == {
        *ADMIN_OPTIONS
    }
    shared = set().union(*map(read_property_names, (CHECKOUT / "cluster/conf").glob("*.xml")))
    assert shared and not shared & all_names


def test_ports_are_on_loopback_and_every_long_running_service_has_a_health_check():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    assert [name for name in SERVICES if "healthcheck" not in SERVICES[name]] == ["migrate"]


def test_the_settings_are_valid(monkeypatch):
    for name, value in SERVICES["scheduler"]["environment"].items():
        if name.startswith("INCOMMON_"):
            monkeypatch.setenv(name, value)
    assert load_settings().on_hadoop


def test_secrets_are_new_private_and_never_replaced(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first")
    first, second = make_env(directory), make_env(tmp_path_factory.mktemp("second"))
    assert not set(first.values()) & set(second.values())
    assert len(base64.urlsafe_b64decode(first["AIRFLOW_FERNET_KEY"])) == 32
    assert (directory / ".env").stat().st_mode & 0o077 == 0
    with pytest.raises(subprocess.CalledProcessError):
        make_env(directory)


def find_compose_command():
    for command in (["docker-compose"], ["docker", "compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version"], capture_output=True, text=True)
            if "Compose version" in version.stdout:
                return command
    pytest.skip("Docker Compose is not installed")


def test_compose_accepts_the_file_but_not_without_secrets(tmp_path):
    shutil.copy(COMPOSE_FILE, tmp_path)
    config = [*find_compose_command(), "config", "--format", "json"]
    result = subprocess.run(config, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode and "docker/make-env.sh" in result.stderr
    secrets = make_env(tmp_path)
    resolved = json.loads(subprocess.check_output(config, cwd=tmp_path))["services"]
    assert resolved.keys() == SERVICES.keys()
    environment = resolved["api-server"]["environment"].values()
    assert all(any(secret in value for value in environment) for secret in secrets.values())
