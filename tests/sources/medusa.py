"""Runs the real Medusa against a node."""

import configparser
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oracle.node import Node, free_ports
from sources.stores import ACCESS_KEY, BUCKET, S3, SECRET_KEY, install


def node_settings(home: Path) -> dict[str, Any]:
    """What Medusa needs of a node: CQL, and its data directory named in cassandra.yaml."""
    return {
        "start_native_transport": True,
        "native_transport_port": free_ports(1)[0],
        "data_file_directories": [str(home / "data")],
        "num_tokens": 4,
    }


def in_folder(base: Path) -> dict[str, str]:
    return {"storage_provider": "local", "base_path": str(base)}


def in_s3(s3: S3) -> dict[str, str]:
    address = {"host": "127.0.0.1", "port": str(s3.port), "secure": "False"}
    return {"storage_provider": "s3_compatible", **address}


def back_up(node: Node, tables: list[str], name: str, mode: str, store: Mapping[str, str]) -> None:
    """Backs up to the prefix `cluster` of BUCKET. The node, not nodetool, takes the snapshot."""
    for qualified in tables:
        keyspace, table = qualified.split(".")
        node.call("snapshot", keyspace=keyspace, table=table, tag=name)
    configuration = configparser.ConfigParser()
    configuration["cassandra"] = {
        "config_file": str(node.home / "cassandra.yaml"),
        "resolve_ip_addresses": "False",
        "use_sudo": "False",
    }
    configuration["storage"] = {"bucket_name": BUCKET, "prefix": "cluster", "fqdn": "127.0.0.1"}
    configuration["storage"].update(store)
    with (node.home / "medusa.ini").open("w") as file:
        configuration.write(file)
    command = [install("cassandra-medusa==0.31.0") / "medusa", "--config-file", file.name]
    command += ["backup-node", "--backup-name", name, "--mode", mode]
    command += ["--use-existing-snapshot", "--keep-snapshot"]
    environment = os.environ | {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "TMPDIR": str(node.home),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
