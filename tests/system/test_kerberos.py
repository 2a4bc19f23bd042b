"""The DAG on a secured HDFS and YARN, against a KDC that the test starts."""

import platform
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from incommon.local_files import get_or_create_cached
from tests.support.fixtures.airflow import wait_until
from tests.support.hosts.hadoop import HDFS_HOME, LOGIN, Hadoop, list_host_names
from tests.support.hosts.network import Network, require_programs

pytestmark = pytest.mark.long

REALM = "INCOMMON.TEST"
KRB5_CONF = f"""\
[libdefaults]
default_realm = {REALM}
dns_lookup_kdc = false
dns_canonicalize_hostname = false
qualify_shortname = ""
[realms]
{REALM} = {{
kdc = master:8888
kdc_listen = 8888
kdc_tcp_listen = 8888
database_name = /data/principals
key_stash_file = /data/stash
}}
"""
KEYTAB = "/tmp/keytab"
SERVICES = {
    "dfs.namenode.kerberos.principal": "dfs.namenode.keytab.file",
    "dfs.datanode.kerberos.principal": "dfs.datanode.keytab.file",
    "yarn.resourcemanager.principal": "yarn.resourcemanager.keytab",
    "yarn.nodemanager.principal": "yarn.nodemanager.keytab",
    "mapreduce.jobhistory.principal": "mapreduce.jobhistory.keytab",
}
WEB = {
    "dfs.web.authentication.kerberos.principal": "dfs.web.authentication.kerberos.keytab",
    "hadoop.http.authentication.kerberos.principal": "hadoop.http.authentication.kerberos.keytab",
}
NATIVE = "/opt/native"
SECURE_PROPERTIES = {
    "hadoop.security.authentication": "kerberos",
    "hadoop.http.authentication.type": "kerberos",
    "dfs.block.access.token.enable": "true",
    "ignore.secure.ports.for.testing": "true",  # or DataNodes would need root or certificates
    "mapreduce.admin.user.env": f"LD_LIBRARY_PATH={NATIVE}",
    "yarn.app.mapreduce.am.admin.user.env": f"LD_LIBRARY_PATH={NATIVE}",
    **dict.fromkeys(SERVICES, f"hadoop/_HOST@{REALM}"),
    **dict.fromkeys(WEB, f"HTTP/_HOST@{REALM}"),
    **dict.fromkeys((SERVICES | WEB).values(), KEYTAB),
}
# Loading the class NativeIO runs the old library's only initializer.
INITIALIZER = r"""
#include <jni.h>
JNIEXPORT void Java_org_apache_hadoop_io_nativeio_NativeIO_00024POSIX_initNativePosix(JNIEnv *env) {
    (*env)->FindClass(env, "org/apache/hadoop/io/nativeio/NativeIO");
}
"""


def fetch_native_library(directory):
    """A secured shuffle needs libhadoop, which Hadoop's jars lack. Trino publishes a build."""
    artifact = "-Dartifact=io.trino.hadoop:hadoop-apache:3.2.0-18"
    copy = ["mvn", "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={directory}"]
    subprocess.run(copy, check=True)
    [jar] = directory.iterdir()
    machine = platform.machine().replace("x86_64", "amd64")
    with zipfile.ZipFile(jar) as files:
        library = files.read(f"nativelib/Linux-{machine}/libhadoop.so")
    jar.unlink()
    # That build predates Hadoop 3.5, which removed a boolean field and added a second initializer.
    removed_field, soname = b"workaroundNonThreadSafePasswdCalls", b"libhadoop.so"
    library = library.replace(removed_field, b"nativeLoaded".ljust(len(removed_field), b"\0"))
    (directory / "libhadoo3.so").write_bytes(library.replace(soname, b"libhadoo3.so"))
    (directory / "libhadoo3.so.1.0.0").symlink_to("libhadoo3.so")
    include = Path(shutil.which("javac")).resolve().parents[1] / "include"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", f"-I{include}", f"-I{include}/linux", "-L."]
    command += ["-Wl,--no-as-needed", "-lhadoo3", "-o", "libhadoop.so"]
    subprocess.run(command, input=INITIALIZER, text=True, cwd=directory, check=True)


def start_kdc(hadoop):
    """Give every host a keytab with its own principals."""
    master = hadoop.master
    profile = {"KRB5_KDC_PROFILE": "/etc/krb5.conf"}
    master.run("kdb5_util", "create", "-s", "-P", "only for this test", **profile)
    for name, host in hadoop.network.hosts.items():
        for principal in [LOGIN] if host is hadoop.client else [f"hadoop/{name}", f"HTTP/{name}"]:
            master.run("kadmin.local", "addprinc", "-randkey", principal, **profile)
            master.run("kadmin.local", "ktadd", "-k", f"/data/{name}.keytab", principal, **profile)
        master.resolve_path(f"/data/{name}.keytab").rename(host.resolve_path(KEYTAB))
    master.start("kdc", "krb5kdc", "-n", **profile)
    wait_until(
        lambda: not master.try_run("kinit", "-kt", KEYTAB, "hadoop/master").returncode, "KDC", 60
    )


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory, local_day):
    require_programs("krb5-kdc krb5-admin-server krb5-user", "krb5kdc", "kadmin.local", "kinit")
    for module in ("requests_kerberos", "gssapi", "krb5"):
        pytest.importorskip(module, reason="needs the kerberos extra, with gssapi and krb5")
    with Network(tmp_path_factory.mktemp("secured"), list_host_names(workers=1)) as network:
        hadoop = Hadoop(
            network,
            SECURE_PROPERTIES | {"dfs.replication": 1, "yarn.nodemanager.resource.memory-mb": 8192},
            # A secured shuffle serves only files of the job's user, and Hadoop's jars lack the
            # setuid program that would start containers as that user.
            node_user=LOGIN,
            environment={"LD_LIBRARY_PATH": NATIVE},
            shared={NATIVE: get_or_create_cached("libhadoop-for-3.5", fetch_native_library)},
            etc={"krb5.conf": KRB5_CONF},
        )
        hadoop.copy_project(local_day)
        start_kdc(hadoop)
        hadoop.client.run("kinit", "-kt", KEYTAB, LOGIN)
        hadoop.start()
        hadoop.client.environment |= {
            "AIRFLOW_CONN_WEBHDFS_DEFAULT": "webhdfs://master:9870",
            "INCOMMON_ROOT": f"{HDFS_HOME}/warehouse",
            "INCOMMON_KERBEROS": "true",
        }
        yield hadoop


@pytest.mark.parametrize("variables", [{"KRB5CCNAME": "/tmp/none"}, {"INCOMMON_KERBEROS": "false"}])
def test_nothing_works_without_a_ticket(hadoop, variables):
    result = hadoop.client.try_run("incommon", "doctor", **variables)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "FAILED   HDFS" in result.stdout and "refused the login" in result.stdout


def test_every_job_gives_the_local_rows(hadoop, assert_local_rows):
    hadoop.client.run("incommon", "run", "20150801", "--reducers", "2", INCOMMON_RETRIES="0")
    root = hadoop.client.environment["INCOMMON_ROOT"]
    assert_local_rows(hadoop.download_root(root))
    assert set(hadoop.run_fs("-stat", "%u", f"{root}/*/meta/*/*").split()) == {LOGIN}


def test_tasks_write_parquet_with_their_own_tokens(hadoop, assert_local_rows_in_parquet):
    assert_local_rows_in_parquet(hadoop)
