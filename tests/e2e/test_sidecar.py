"""Clusters through a stand-in for Sidecar, over real snapshots of three diverged replicas."""

import random
import shutil
import ssl
from base64 import b64decode
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from harness import rpc
from harness.api import AS_JSON, Api, json_rows
from harness.replicas import link_sstables
from harness.tls import Authority
from oracle.truth import FIXTURES, load
from sources.sidecar import PERMISSIONS, SAI_COMPONENTS, STOCK_COMPONENTS, Sidecar, SidecarNode
from sources.snapshots import PEOPLE, REPLICAS, as_json, layout, merged_rows

ADDRESSES = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
BOTH = "a = 1 AND b = 2"
ALL = ["--consistency", "ALL"]


@pytest.fixture
def cluster(tmp_path):
    nodes = [SidecarNode(*pair) for pair in zip(ADDRESSES, REPLICAS, strict=True)]
    nodes[1].data_directories = 2
    with Sidecar(tmp_path, nodes, {token << 61: ADDRESSES for token in range(-3, 4)}) as sidecar:
        yield sidecar


@pytest.fixture(scope="module")
def everything(oracle):
    return merged_rows(oracle, REPLICAS)


def replicas_in(plan):
    return {name for split in plan["splits"] for name in split["replicas"]}


def test_a_scan_makes_snapshots_and_clears_only_those(saiplan, cluster, everything):
    cluster.take_snapshot("nightly")
    before = cluster.snapshots()
    rows = saiplan.scan(cluster.source(), *ALL, "--snapshot-ttl", "2h", where=BOTH)
    assert rows == as_json(everything, a=1, b=2) and '"k": 1000' in "".join(rows)
    made = [(r.node, r.query) for r in cluster.requests if r.method == "PUT"]
    assert sorted(made) == [(address, {"ttl": "7200s"}) for address in ADDRESSES]
    assert saiplan.scan(cluster.source("nightly"), *ALL) == as_json(everything)
    assert cluster.snapshots() == before


def test_a_plan_leaves_its_snapshots_and_names_them(saiplan, cluster):
    plan = saiplan.plan(cluster.source(), where=BOTH)
    (name,) = {name for _, name in cluster.snapshots()}
    assert plan["sources"] == [cluster.source(name)] and plan["fallbacks"] == []
    assert replicas_in(plan) == set(ADDRESSES)
    assert all(len(split["replicas"]) == 2 for split in plan["splits"])


def test_what_gives_no_plan_leaves_no_snapshot(saiplan, cluster):
    plans = [["plan", "--format", format] for format in ("summary", "cql", "keys")]
    for command in [["describe"], ["values", "--column", "a"], ["warm"], ["verify"], *plans]:
        saiplan.output(*command, cluster.source())
    assert saiplan.run("plan", cluster.source(), "--where", "zz = 1").returncode != 0
    with saiplan.serve("--allow", cluster.source()) as server:
        rpc.call(server.address, "DescribeTable", {"sources": [cluster.source()]})
        (explained,) = rpc.call(server.address, "Explain", {"sources": [cluster.source()]})
        assert "pin" not in explained["header"]
        assert list(Api(server.address).stream("PlanKeys", plan={"sources": [cluster.source()]}))
    assert any(request.method == "PUT" for request in cluster.requests)
    assert cluster.snapshots() == set()


def test_downloads_keep_to_their_rate(saiplan, cluster):
    cluster.take_snapshot("nightly")
    slowly = ("--download-rate", 1, "--timeout", "1s")
    result = saiplan.run("plan", cluster.source("nightly"), "--where", BOTH, *slowly)
    assert result.returncode == rpc.DEADLINE_EXCEEDED


def test_servers_share_a_pin_until_it_is_released(saiplan, cluster, everything, tmp_path):
    cluster.take_snapshot("nightly")
    before = cluster.snapshots()
    allow = ["--allow", cluster.source()]
    with (
        saiplan.serve(*allow) as one,
        saiplan.serve(*allow, "--cache-dir", tmp_path / "other") as other,
        closing(Api(other.address)) as api,
    ):

        def pin(source):
            request = {"sources": [source], "consistency": "CONSISTENCY_ALL"}
            return {"pin": rpc.call(one.address, "Pin", request)[0]["pin"]}

        made, named = pin(cluster.source()), pin(cluster.source("nightly"))
        pinned = cluster.snapshots()
        assert len(pinned - before) == 3
        for node in cluster.nodes.values():
            node.live = REPLICAS[0]
        plan = api.plan(None, BOTH, sources=[], pin=b64decode(made["pin"]), read=AS_JSON)
        assert json_rows(api.read(plan)) == as_json(everything, a=1, b=2)
        with saiplan.serve("--allow", tmp_path) as stranger:
            assert rpc.grpcurl(stranger.address, "Release", made).code == rpc.PERMISSION_DENIED
        rpc.call(other.address, "Release", named)
        assert cluster.snapshots() == pinned
        rpc.call(other.address, "Release", made)
        assert cluster.snapshots() == before
        gone = rpc.grpcurl(one.address, "Plan", made)
        assert gone.code == rpc.FAILED_PRECONDITION and "pinned snapshot is gone" in gone.error


def test_a_server_contacts_only_what_is_allowed(saiplan, cluster, tmp_path):
    with (
        Sidecar(tmp_path / "other", [SidecarNode("127.0.0.1", PEOPLE)]) as other,
        saiplan.serve("--allow", cluster.source()) as server,
    ):
        for source in (other.source(), cluster.source() + "2", cluster.source() + "/../people"):
            reply = rpc.grpcurl(server.address, "Plan", {"sources": [source]})
            assert reply.code in (rpc.PERMISSION_DENIED, rpc.INVALID_ARGUMENT)
        assert other.connections == cluster.connections == 0


@pytest.mark.parametrize("how", ["refuses", "is marked down", "lacks the snapshot", "answers 503"])
def test_a_replica_that_is_down_is_replaced(saiplan, oracle, cluster, how):
    source = cluster.take_snapshot("s", *ADDRESSES[: 2 if how == "lacks the snapshot" else 3])
    if how == "refuses":
        cluster.stop(ADDRESSES[2])
    elif how == "is marked down":
        cluster.nodes[ADDRESSES[2]].status = "Down"
    elif how == "answers 503":
        cluster.fault = lambda request: "503" if request.node == ADDRESSES[2] else None
    assert saiplan.scan(source) == as_json(merged_rows(oracle, REPLICAS[:2]))
    if how != "answers 503":
        assert ADDRESSES[2] in saiplan.plan(source)["notes"][0]
        result = saiplan.run("plan", source, *ALL)
        assert result.returncode == rpc.UNAVAILABLE
        assert all(part in result.stderr for part in ("the range (", *ADDRESSES))


def test_a_failed_pin_leaves_no_snapshot(saiplan, cluster):
    cluster.stop(ADDRESSES[2])
    assert saiplan.run("plan", cluster.source(), *ALL).returncode == rpc.UNAVAILABLE
    assert cluster.snapshots() == set()


def test_the_default_datacenter_is_the_contacts(saiplan, cluster):
    cluster.nodes[ADDRESSES[0]].datacenter = "dc2"
    assert replicas_in(saiplan.plan(cluster.source())) == {ADDRESSES[0]}
    assert {address for address, _ in cluster.snapshots()} == {ADDRESSES[0]}
    assert replicas_in(saiplan.plan(cluster.source(), "--datacenter", "dc1")) == {*ADDRESSES[1:]}


@pytest.mark.parametrize("fault", ["429", "503", "reset", "stall", "short", "lost answer"])
def test_faults_cost_only_time(saiplan, cluster, everything, fault):
    hit = set()

    def once_each(request):
        # The second of 429 is waited out at every step, so only the first files get it.
        key = (request.node, request.method, request.path)
        if key in hit or (fault in ("429", "stall") and "-Statistics" not in request.path):
            return None
        hit.add(key)
        return fault

    cluster.fault = once_each
    patience = ["--sidecar-timeout", "2s"] if fault == "stall" else []
    rows = saiplan.scan(cluster.source(), *ALL, *patience, where=BOTH)
    assert rows == as_json(everything, a=1, b=2) and hit and cluster.snapshots() == set()
    for n, request in enumerate(cluster.requests):
        if request.status == 429:
            same = (request.node, request.path, request.range)
            again = next(r for r in cluster.requests[n + 1 :] if (r.node, r.path, r.range) == same)
            assert again.arrived - request.arrived >= 0.99  # Retry-After; load only adds to it.


@pytest.mark.long
@pytest.mark.parametrize("seed", range(10))
def test_a_storm_of_faults(saiplan, cluster, everything, seed):
    generator = random.Random(seed)
    faults = ["429", "stall", *["503", "reset", "short", "lost answer"] * 5, *[None] * 100]
    cluster.fault = lambda _: generator.choice(faults)
    rows = saiplan.scan(cluster.source(), *ALL, "--sidecar-timeout", "3s", where=BOTH)
    assert rows == as_json(everything, a=1, b=2)


def test_a_cut_download_is_resumed(saiplan, cluster):
    source, name = cluster.take_snapshot("s"), "nb-1-big-Index.db"
    cuts = iter(["short"] * 3)

    def is_watched(request):
        return request.component == name and request.node == ADDRESSES[0]

    cluster.fault = lambda request: next(cuts, None) if is_watched(request) else None
    saiplan.plan(source, *ALL, where=BOTH)
    sent = [request.sent for request in cluster.downloads() if is_watched(request)]
    assert len(sent) == 4 and sum(sent) == (REPLICAS[0] / name).stat().st_size


def test_the_deadline_ends_a_stall(saiplan, cluster):
    cluster.fault = lambda request: "stall" if request.component else None
    result = saiplan.run("plan", cluster.take_snapshot("s"), "--timeout", "300ms")
    assert result.returncode == rpc.DEADLINE_EXCEEDED


def test_a_sidecar_that_refuses_plus_gives_a_sound_plan(saiplan, cluster, everything):
    cluster.components = STOCK_COMPONENTS
    source = cluster.source()
    warnings = saiplan.warnings("scan", source, "--where", BOTH)
    assert warnings.keys() == {"index_unreadable", "no_drop_times"}
    reasons = [fallback["reason"] for fallback in saiplan.plan(source, where=BOTH)["fallbacks"]]
    assert reasons and all("allowed_chars_for_restricted_component_name" in r for r in reasons)
    for command in ("warm", "verify"):
        result = saiplan.run(command, source)
        assert result.returncode == rpc.FAILED_PRECONDITION and "allowed_chars" in result.stderr
    assert saiplan.scan(source, *ALL, where=BOTH) == as_json(everything, a=1, b=2)


def test_a_file_that_is_gone_fails_by_name(saiplan, cluster):
    source = cluster.take_snapshot("s")
    saiplan.output("describe", source, *ALL)  # Sidecar keeps the listing.
    (cluster.folder(ADDRESSES[0], "s") / "nb-2-big-Index.db").unlink()
    result = saiplan.run("plan", source, *ALL)
    assert result.returncode == rpc.FAILED_PRECONDITION and "nb-2-big-Index.db" in result.stderr


def test_mistakes_are_named(saiplan, cluster):
    for source, code, cause in [
        (cluster.source("never"), rpc.NOT_FOUND, "never"),
        (cluster.source().replace("/ks/", "/sk/"), rpc.NOT_FOUND, "Keyspace 'sk'"),
        (cluster.source() + "z", rpc.NOT_FOUND, "replicasz"),
        (cluster.source() + "/more", rpc.INVALID_ARGUMENT, "KEYSPACE/TABLE"),
    ]:
        result = saiplan.run("plan", source)
        assert (result.returncode, cause in result.stderr) == (code, True), result.stderr
    cluster.partitioner = "org.apache.cassandra.dht.RandomPartitioner"
    assert "RandomPartitioner" in saiplan.run("plan", cluster.source()).stderr
    assert cluster.snapshots() == set()


def test_the_share_of_the_node_beside_us_is_read_from_disk(saiplan, cluster, everything):
    local = [f"--local-data={cluster.data_directory(ADDRESSES[1], n)}" for n in range(2)]
    assert saiplan.scan(cluster.source(), *ALL, *local, where=BOTH) == as_json(everything, a=1, b=2)
    asked = Counter((r.node, r.component.rpartition("-")[2]) for r in cluster.downloads())
    assert {kind for node, kind in asked if node == ADDRESSES[1]} == {"Statistics.db"}
    assert asked[ADDRESSES[0], "Data.db"] and asked[ADDRESSES[2], "Data.db"]


def test_connections_are_pooled(saiplan, cluster):
    with saiplan.serve("--allow", cluster.source()) as server, closing(Api(server.address)) as api:
        source = cluster.take_snapshot("s")
        for _ in range(10):
            api.plan(source, BOTH)
    assert cluster.connections * 2 < len(cluster.requests)


def test_mutual_tls_and_a_bearer_token(saiplan, tmp_path):
    authority = Authority(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.cert)
    tls.load_cert_chain(*authority.issue("sidecar"))
    tls.verify_mode = ssl.CERT_REQUIRED
    cert, key = authority.issue("client")
    (tmp_path / "token").write_text("\ufeffopen-sesame\r\n")
    trust, token = ["--sidecar-ca", authority.cert], ["--sidecar-token-file", tmp_path / "token"]
    identity = ["--sidecar-cert", cert, "--sidecar-key", key]
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", PEOPLE)], tls=tls) as sidecar:
        sidecar.token = "open-sesame"
        source = sidecar.source()
        assert saiplan.scan(source, *trust, *identity, *token) == as_json(load("people").rows)
        assert "sesame" not in str(saiplan.plan(source, *trust, *identity, *token))
        assert "--sidecar-ca" in saiplan.run("plan", source, *identity, *token).stderr
        assert saiplan.run("plan", source, *trust, *token).returncode != 0
        sidecar.token = "changed"
        refused = saiplan.run("plan", source, *trust, *identity, *token)
        assert refused.returncode == rpc.PERMISSION_DENIED and "sesame" not in refused.stderr
        inline = saiplan.run("plan", source.replace("//", "//me:sesame@"))
        assert inline.returncode == rpc.INVALID_ARGUMENT and "sesame" not in inline.stderr
    with Sidecar(tmp_path, [SidecarNode("127.0.0.2", PEOPLE)], tls=tls) as misnamed:
        assert "TLS failed" in saiplan.run("plan", misnamed.source(), *trust, *identity).stderr


@pytest.mark.parametrize("name", ["people_da", "wide_nb", "codecs", "mixed", "empty_indexes"])
def test_every_format_plans_as_from_disk(saiplan, tmp_path, name):
    truth = load(name)
    with Sidecar(tmp_path, [SidecarNode("127.0.0.1", truth.folder)]) as sidecar:
        source = sidecar.take_snapshot("s")
        assert layout(saiplan.plan(source)) == layout(saiplan.plan(truth.folder))
        assert saiplan.scan(source) == as_json(truth.rows)
        assert all(request.status < 300 for request in sidecar.requests)


@pytest.fixture
def one_node(tmp_path):
    """Gives a function that starts a Sidecar over one fixture."""
    with ExitStack() as stack:

        def start(name, **settings):
            node = SidecarNode("127.0.0.1", FIXTURES / name, data_directories=2)
            sidecar = stack.enter_context(Sidecar(tmp_path, [node]))
            vars(sidecar).update(settings)
            return sidecar

        yield start


@pytest.mark.parametrize("name", ["dropped", "ttls_oa", "indexed"])
def test_the_snapshot_gives_its_own_schema_and_time(saiplan, one_node, name):
    sidecar = one_node(name)
    source = sidecar.take_snapshot("s")
    assert saiplan.scan(source) == as_json(load(name).rows)
    assert saiplan.warnings("scan", source, "--format", "json") == {}
    assert not any(request.path.endswith("/schema") for request in sidecar.requests)


def test_a_table_that_sidecar_leaves_out_of_its_schema(saiplan, one_node):
    sidecar = one_node("indexed", components=SAI_COMPONENTS)
    sidecar.schema += ";\nCREATE TABLE ks.other (k int PRIMARY KEY, v text);\n"
    refusal = saiplan.error(rpc.FAILED_PRECONDITION, "scan", sidecar.source())
    assert "does not define ks.indexed" in refusal and "|schema.cql" in refusal
    # Nor can it clear that table's snapshots.
    ((_, name),) = sidecar.snapshots()
    assert f"nodetool clearsnapshot -t {name}" in refusal
    schema = ("--schema", FIXTURES / "indexed" / "schema.cql")
    assert saiplan.scan(sidecar.source(), *schema) == as_json(load("indexed").rows)
    for command in (["scan", "--limit", 1], ["plan"], ["describe"], ["plan", "--format", "keys"]):
        before = sidecar.snapshots()
        message = saiplan.warnings(*command, sidecar.source(), *schema)["snapshot_left"]
        ((_, name),) = sidecar.snapshots() - before
        assert name in message


@pytest.mark.parametrize("how", ["through sidecar", "from disk"])
@pytest.mark.parametrize("before", ["other files", "another directory", "not yet taken"])
def test_a_name_that_was_used_before_gives_todays_rows(saiplan, one_node, tmp_path, how, before):
    sidecar = one_node("people")
    node, source = sidecar.nodes["127.0.0.1"], sidecar.source("nightly")
    options = []
    if how == "from disk":
        sidecar.components = STOCK_COMPONENTS
        options = [f"--local-data={sidecar.data_directory(node.address, n)}" for n in range(2)]
    with saiplan.serve("--allow", source, *options) as server:
        through = ("--server", server.address)
        if before == "not yet taken":
            saiplan.error(rpc.NOT_FOUND, "scan", source, *through)
        else:
            node.live = tmp_path / "yesterday"
            link_sstables(PEOPLE, ["nb-1-big-Data.db", "nb-2-big-Data.db"], node.live)
            node.manifest_directory = int(before == "another directory")
            yesterday = saiplan.scan(sidecar.take_snapshot("nightly"), *through)
            assert yesterday == saiplan.scan(node.live) != as_json(load("people").rows)
            sidecar.clear_snapshot("nightly")
            saiplan.error(rpc.NOT_FOUND, "scan", source, *through)
        node.live, node.manifest_directory = PEOPLE, 0
        sidecar.take_snapshot("nightly")
        assert saiplan.scan(source, *through) == as_json(load("people").rows)
        plan = saiplan.plan(source, *through, where="age = 40")
        assert (
            layout(plan) == layout(saiplan.plan(PEOPLE, where="age = 40")) and not plan["warnings"]
        )


def test_a_snapshot_that_lacks_a_listed_sstable_is_refused(saiplan, one_node):
    sidecar = one_node("people")
    source = sidecar.take_snapshot("s")
    for file in list(sidecar.folder("127.0.0.1", "s").glob("nb-2-*")):
        file.unlink()
    assert "nb-2-big-Data.db" in saiplan.error(rpc.FAILED_PRECONDITION, "scan", source)


def test_a_named_snapshot_needs_its_manifest(saiplan, one_node):
    sidecar, truth = one_node("ttls_nb", components=SAI_COMPONENTS), load("ttls_nb")
    source = sidecar.take_snapshot("s")
    refusal = saiplan.error(rpc.FAILED_PRECONDITION, "scan", source)
    assert (
        "allowed_chars_for_restricted_component_name" in refusal and "&unverified=true" in refusal
    )
    anyway = source + "&unverified=true"
    assert saiplan.warnings("scan", anyway).keys() == {
        "no_manifest",
        "ttl_by_clock",
        "no_drop_times",
    }
    assert saiplan.scan(anyway, "--now", truth.now_text) == as_json(truth.rows)
    saiplan.error(rpc.FAILED_PRECONDITION, "scan", source + "&unverified=false")
    saiplan.error(rpc.INVALID_ARGUMENT, "scan", source + "&unverified=perhaps")


def test_names_that_need_quotes(saiplan, tmp_path):
    def renamed(table):
        live = shutil.copytree(PEOPLE, tmp_path / table)
        text = (live / "schema.cql").read_text()
        sidecar = Sidecar(tmp_path, [SidecarNode("127.0.0.1", live)])
        (live / "schema.cql").write_text(text.replace("ks.people", f'"Shop"."{table}"'))
        sidecar.keyspace, sidecar.table = "Shop", table
        return sidecar

    with renamed("People") as sidecar:
        assert saiplan.scan(sidecar.source()) == as_json(load("people").rows)
        assert sidecar.snapshots() == set()
    with renamed("2people") as sidecar:
        refusal = saiplan.error(rpc.FAILED_PRECONDITION, "scan", sidecar.source())
        assert "does not start with a letter" in refusal and sidecar.snapshots() == set()
    with renamed("Old") as sidecar:
        sidecar.clears_quoted_names = False
        assert saiplan.warnings("plan", sidecar.source()).keys() == {"snapshot_left"}


@pytest.mark.parametrize("permission", sorted(PERMISSIONS))
def test_a_missing_permission_is_named(saiplan, one_node, permission):
    sidecar = one_node("people", components=SAI_COMPONENTS, permissions=PERMISSIONS - {permission})
    result = saiplan.run("describe", sidecar.source())
    assert f"needs the permission {permission}" in result.stderr
    assert result.returncode == (0 if permission == "SNAPSHOT:DELETE" else rpc.PERMISSION_DENIED)


def test_a_missing_client_certificate_is_suggested(saiplan, one_node):
    sidecar = one_node("people", wants_certificate=True)
    assert "--sidecar-cert" in saiplan.error(rpc.UNAVAILABLE, "plan", sidecar.source())
