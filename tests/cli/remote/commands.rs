//! Every command, on each kind of store.

use caligo_testkit::{Minio, noise};

use super::SMALL;
use crate::rig::{Device, PASSPHRASE, run};

fn every_command_works(one: &Device) {
    let other = one.teammate();
    one.write("docs/large", noise(0, 700_000));
    (0..30).for_each(|number| one.write(format!("docs/deep/{number}"), noise(number, 300)));
    one.ok("put docs");
    other.ok("get docs out");
    assert_eq!(other.describe("out"), one.describe("docs"));

    other.ok("snapshot create before");
    other.ok("mkdir new");
    one.ok("mv docs/large new");
    other.ok("rm -r docs");
    assert_eq!(one.ok("ls -R").lines().count(), 2);
    one.ok("get docs again --snapshot before");
    assert_eq!(one.describe("again"), one.describe("docs"));
    assert!(one.status("snapshot_bytes") > 0);
    one.ok("snapshot delete before");
    assert_eq!([other.status("snapshot_bytes"), other.status("pending_bytes")], [0, 0]);

    one.write("huge", noise(1, 5 << 20));
    one.fails("put huge", 1, "caligo grow");
    other.ok("grow 8MiB");
    one.ok("put huge");
    other.assert_holds("huge", noise(1, 5 << 20));
    other.fails("grow 1MiB", 2, "cannot shrink");

    run(other
        .command("key add second --argon2-memory 8MiB")
        .env("CALIGO_NEW_PASSPHRASE", "another"))
    .exits(0, "Added");
    run(one.command("ls").env("CALIGO_PASSPHRASE", "another")).exits(0, "huge");
    run(one.command("ls").env("CALIGO_PASSPHRASE", "wrong")).exits(3, "wrong passphrase");
    one.fails("takeover", 0, "nothing to take over");
    one.fails("drip --until-drained", 0, "Nothing is pending");
    one.fails("drip", 2, "the store sees when");
    one.fails("put docs --queue", 2, "the store sees when");
    one.fails(&format!("init {SMALL}"), 1, "holds a vault already");
    other.fails("check", 0, "No problems found in 3 paths");

    let code = one.json("status")["history_code"].as_str().unwrap().to_owned();
    other.fails(&format!("status --history {code}"), 0, "is part of this history");

    let with_passphrase = |line| {
        run(one
            .command(line)
            .env("CALIGO_TO_PASSPHRASE", PASSPHRASE)
            .env("CALIGO_PASSPHRASE", PASSPHRASE))
    };
    with_passphrase("init --vault synced --capacity 16MiB --argon2-memory 8MiB").exits(0, "");
    with_passphrase("copy --to synced").exits(0, "");
    assert!(with_passphrase("cat --vault synced new/large").bytes == noise(0, 700_000));
}

#[test]
fn in_a_folder() {
    every_command_works(&Device::with(SMALL));
}

#[test]
fn on_our_server_whose_credential_is_never_shown() {
    let data = tempfile::tempdir().unwrap();
    let (device, server) = Device::on_server(data.path());
    every_command_works(&device);
    let line = server.address().secret_line();
    drop(server);
    for outcome in
        [device.fails("ls", 5, "127.0.0.1"), device.run("--help"), device.run("status --json")]
    {
        assert!(!(outcome.out + &outcome.err).contains(line.rsplit('/').next().unwrap()));
    }
}

#[test]
#[ignore = "needs MinIO"]
fn on_s3() {
    let minio = Minio::start();
    let variables =
        [minio.variables(), vec![("CALIGO_VAULT", minio.location("team/vault"))]].concat();
    let device = Device::at(variables, SMALL);
    every_command_works(&device);
    device.fails("init --mode sync --vault s3://caligo/other", 2, "lives in a folder");
}

#[test]
fn init_and_status_say_what_it_costs_and_what_it_leaks() {
    let device = Device::without_vault();
    let told = device.ok("init --mode remote --argon2-memory 8MiB");
    assert!(
        ["GiB down and", "GETs", "Leaks", "Recovery key"].iter().all(|it| told.contains(it)),
        "{told}"
    );
    let status = device.json("status");
    let moved = status["download_bytes_per_gib"].as_u64().unwrap()
        + status["upload_bytes_per_gib"].as_u64().unwrap();
    assert!(
        status["mode"] == "remote"
            && status["capacity_bytes"] == 1 << 30
            && (30..64).contains(&(moved >> 30))
    );
}

#[test]
fn wrong_settings_create_nothing() {
    let device = Device::without_vault();
    for (options, words) in [
        ("--mode remote --slots 64", "for `--mode sync`"),
        ("--period 64", "for `--mode remote`"),
        ("--mode remote --period 100", "power of two"),
        ("--mode remote --block-size 1MiB", "block size"),
        ("--mode remote --block-size 0", "block size"),
        ("--mode remote --capacity 1k", "capacity"),
        ("--mode remote --capacity 9PiB", "capacity"),
        ("--mode remote --memory 1MiB", "the least is"),
        ("--vault ftp://host/path", "not a kind of location"),
    ] {
        device.fails(&format!("init {options}"), 2, words);
    }
    Device::blank().fails("init --mode remote", 2, "--vault");
    assert!(!device.path("vault").exists());
}

#[test]
fn neither_the_store_nor_the_device_holds_a_name_or_a_byte_in_the_clear() {
    let device = Device::with(SMALL);
    device.put("telltale-name", b"telltale-text ".repeat(50_000));
    device.ok("check");
    for (name, bytes) in device.folder().into_iter().chain(device.files("home")) {
        assert!(!bytes.windows(8).any(|it| it == b"telltale"), "{name}");
    }
}

#[test]
fn the_recovery_key_opens_a_vault_whose_header_is_lost() {
    let device = Device::with(SMALL);
    device.put("file", "kept");
    ["vault/header", "vault/spare"].iter().for_each(|name| device.remove(name));
    let other = device.teammate();
    other.fails(&format!("init {SMALL}"), 1, "header is lost");
    other.assert_holds("file", "kept");
}
