"""`python -m cluster start|stop [DIRECTORY]`, which `make cluster` and `make cluster-stop` run."""

import argparse
import shlex
import sys
from pathlib import Path

from cluster.distribution import check_toolchain
from cluster.local import LocalCluster, is_running, stop_cluster
from incommon.errors import IncommonError


def start_cluster(home: Path) -> None:
    if error := check_toolchain():
        raise IncommonError(error)
    if not is_running(home):
        stop_cluster(home)
        print("Starting Hadoop. The first start also downloads its jars.", file=sys.stderr)
        cluster = LocalCluster(home)
        try:
            cluster.start_hdfs()
            cluster.start_yarn()
        except BaseException:
            cluster.stop()
            raise
        _write_env_file(cluster)
        print(f"YARN's page is at {cluster.resourcemanager_url}", file=sys.stderr)
    print(f"Hadoop is running. To use it in this shell:\n\n    . {home / 'env'}\n", file=sys.stderr)


def _write_env_file(cluster: LocalCluster) -> None:
    values = {name: shlex.quote(value) for name, value in cluster.environment.items()}
    # The virtual environment's bin directory provides `incommon`.
    bin_directories = f"{cluster.home / 'bin'}:{Path(sys.executable).parent}"
    values["PATH"] = f'{shlex.quote(bin_directories)}:"$PATH"'
    exports = (f"export {name}={value}\n" for name, value in values.items())
    (cluster.home / "env").write_text("".join(exports))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cluster", description="A local Hadoop.")
    parser.add_argument("action", choices=("start", "stop"))
    parser.add_argument("directory", type=Path, nargs="?", default=Path(".cluster"))
    arguments = parser.parse_args()
    try:
        (start_cluster if arguments.action == "start" else stop_cluster)(arguments.directory)
    except IncommonError as error:
        sys.exit(f"cluster: {error}")


if __name__ == "__main__":
    main()
