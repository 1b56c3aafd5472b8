//! Every command, on each kind of store.

use caligo_testkit::Minio;

use super::SMALL;
use crate::rig::Device;

fn every_command_works(one: &Device) {
    crate::distant::every_command_works(one);
    one.fails("takeover", 0, "nothing to take over");
    one.fails(&format!("init {SMALL}"), 1, "holds a vault already");
    let code = one.json("status")["history_code"].as_str().unwrap().to_owned();
    one.teammate().fails(&format!("status --history {code}"), 0, "is part of this history");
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
