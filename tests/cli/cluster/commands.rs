//! The commands, on a cluster of one process.

use std::fs;

use caligo_testkit::noise;

use super::{Alone, NIL, Proxy, page};
use crate::distant::{every_command_works, git_and_sqlite_work};
use crate::rig::{Device, below, run};
use crate::server::Server;

#[test]
fn files_work_as_in_the_other_modes() {
    every_command_works(&Alone::with("--mode cluster --capacity 4MiB --shards 2").device);
}

#[test]
#[ignore = "needs FUSE, git and SQLite"]
fn a_mount_works() {
    git_and_sqlite_work(&Alone::with("--capacity 8MiB").device);
}

#[test]
fn init_status_and_the_node_say_what_the_hardware_does_not_hide() {
    let host = Device::blank();
    let node = Server::start(
        &host,
        host.command("serve cluster --data data --listen 127.0.0.1:0 --metrics 127.0.0.1:0"),
    );
    let mut device = Device::without_vault();
    device.variables.push(("CALIGO_VAULT", node.line.clone()));
    device.fails("status", 1, "caligo init");
    for flags in [
        "--mode remote",
        "--slots 9",
        "--shards 0",
        "--shards 2000",
        "--block-size 2MiB",
        "--capacity 0",
    ] {
        device.fails(&format!("init {flags}"), 2, "");
    }
    device.fails("init --capacity 8TiB", 1, "of memory");
    let created = device.fails(
        "init --capacity 16000 --block-size 160 --argon2-memory 8MiB",
        0,
        "host can read its memory",
    );
    assert!(
        created.out.contains("100 values")
            && !created.out.contains(node.line.rsplit('/').next().unwrap())
    );
    device.fails("init", 1, "already");
    Proxy::start(&device, &[]).connect().call("MSET a 1 b 2");

    let status = device.json("status");
    assert_eq!([&status["mode"], &status["protection"]], ["cluster", "none"]);
    assert_eq!(
        ["capacity_bytes", "used_bytes", "pending_bytes", "keys"]
            .map(|it| status[it].as_u64().unwrap()),
        [16_000, 320, 0, 2]
    );
    device.fails("status", 0, "no confidential hardware");
    device.fails(
        &format!("status --measurement {}", "00".repeat(48)),
        3,
        "does not run under SEV-SNP",
    );
    device.fails("ls", 2, "files need 4 KiB");
    device.fails("check", 0, "No problems");
    assert!(
        page(&host, "/health").starts_with("HTTP/1.1 200")
            && page(&host, "/metrics").contains("caligo_cluster_epochs_total")
    );
    assert!(fs::read_to_string(host.path("err")).unwrap().contains("no confidential hardware"));
    Device::without_vault().fails("init --mode cluster", 2, "not a cluster");
    Device::without_vault().fails("init --shards 2", 2, "--mode cluster");
}

#[test]
fn neither_the_node_nor_the_device_holds_a_key_a_name_or_a_byte_in_the_clear() {
    let Alone { host, device, node: _node, .. } = Alone::with("--capacity 1MiB");
    device.put("telltale-name", "telltale-text");
    Proxy::start(&device, &[]).connect().call("SET telltale-key telltale-value");
    device.ok("user add telltale-user");
    for path in [below(&host.path("")), below(&device.path("home"))]
        .concat()
        .iter()
        .filter(|it| it.is_file())
    {
        assert!(
            !String::from_utf8_lossy(&fs::read(path).unwrap()).contains("telltale"),
            "{path:?}"
        );
    }
}

#[test]
fn the_recovery_key_opens_a_vault_whose_header_is_lost() {
    let alone = Alone::with("--capacity 1MiB");
    alone.device.put("kept", "kept");
    alone.host.remove("data/cluster/vault");
    let other = alone.device.teammate();
    other.assert_holds("kept", "kept");
    run(other.command("init").env("CALIGO_PASSPHRASE", "new")).exits(1, "header is lost");
}

#[test]
fn a_restored_backup_is_refused_until_it_is_accepted() {
    let mut alone = Alone::with("--capacity 1MiB");
    alone.device.put("old", "old");
    alone.stop();
    alone.host.sh("cp -a data backup");
    alone.restart("");
    alone.device.put("new", noise(0, 50_000));
    alone.stop();

    alone.host.sh("mv data/cluster/shard-0 newer; cp -a backup/cluster/shard-0 data/cluster");
    alone.host.fails(&alone.serving(""), 4, "rolled back");
    alone.host.sh("rm -r data; mv backup data");
    alone.restart("");
    for line in ["ls", "put new", "check", "serve redis --listen 127.0.0.1:0"] {
        alone.device.fails(line, 4, "rolled back");
    }
    assert_eq!(alone.device.ok("ls --allow-old"), "old\n");
    alone.device.fails("ls", 4, "--accept-rollback");
    alone.device.fails("check --accept-rollback", 0, "No problems");
    assert_eq!(alone.device.ok("ls"), "old\n");
}

#[test]
fn damaged_storage_is_mended_from_memory_or_else_given_up_on_request() {
    let mut alone = Alone::with("--capacity 800 --block-size 8");
    let proxy = Proxy::start(&alone.device, &[]);
    let damage_last_entry = |host: &Device| {
        let entry = below(&host.path("data/cluster/shard-0/log")).into_iter().max().unwrap();
        fs::write(entry, noise(0, 300)).unwrap();
    };
    assert_eq!(proxy.connect().call("SET first 1"), "+OK");
    damage_last_entry(&alone.host);
    alone.device.fails("check", 4, "is damaged");
    alone.device.fails("check --repair", 0, "afresh");
    alone.restart("");
    assert_eq!(proxy.connect().call("SET second 2"), "+OK");

    alone.stop();
    damage_last_entry(&alone.host);
    alone.host.fails(&alone.serving(""), 4, "--accept-loss");
    alone.restart("--accept-loss");
    alone.restart("");
    assert_eq!(proxy.connect().pipeline(["GET first".into(), "GET second".into()]), ["1", NIL]);
}

#[test]
fn a_node_needs_the_clusters_own_key_and_folder() {
    let mut alone = Alone::with("--capacity 1MiB");
    let serve = |host: &Device, flags: &str, code, words| {
        drop(host.fails(&format!("serve cluster --listen 127.0.0.1:0 {flags}"), code, words))
    };
    serve(&alone.host, "--data data", 5, "another server");
    serve(&alone.host, "--data s3://bucket", 2, "--key-file");
    serve(&alone.host, "--data new --role shard", 2, "--etcd");
    serve(&alone.host, "--data new --key-file key --role shard --etcd ftp://x", 2, "etcd endpoint");
    assert!(!alone.host.path("new").exists() && !alone.host.path("key").exists());
    alone.stop();

    alone.host.sh("mv data/node.key saved");
    serve(&alone.host, "--data data", 1, "is missing");
    alone.host.write("other", &*caligo_crypto::MasterKey::generate().to_recovery_key());
    serve(&alone.host, "--data data --key-file other", 3, "not the node key");
    let saved = fs::read_to_string(alone.host.path("saved")).unwrap();
    alone.host.write("saved", format!("\u{feff}{}\r\n", saved.trim().to_lowercase()));
    alone.restart("--key-file saved");
    alone.device.ok("ls");
}

#[test]
fn a_plan_takes_more_machines_for_more_load_or_says_that_none_will_do() {
    let device = Device::blank();
    let plan = |flags: &str| format!("plan --data . --objects 20k --object-size 32 {flags}");
    assert_eq!(device.json(&plan("--throughput 1 --latency 10m"))["machines"], 1);
    device.fails(&plan("--throughput 1 --latency 1us"), 1, "no cluster");
    device.fails(&plan("--throughput 0 --latency 1s"), 2, "above zero");
    let huge =
        device.json("plan --data . --objects 4G --object-size 1000 --throughput 1 --latency 10h");
    assert!(huge["shards"].as_u64() > Some(1) && huge["is_projection"] == true, "{huge}");
    assert!(below(&device.path("")).is_empty());
}
