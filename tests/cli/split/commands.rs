//! Every command, and each way to lay out the servers.

use std::fs;

use caligo_testkit::{Minio, noise};

use super::{Provider, SMALL, location, vault};
use crate::distant::every_command_works;
use crate::rig::Device;

#[test]
fn on_two_servers_whose_credentials_are_never_shown() {
    let (device, mut providers) = vault(SMALL);
    every_command_works(&device);
    device.fails("takeover", 0, "already");
    device.fails("init", 1, "holds a vault already");
    let mut outcomes = vec![device.run("status"), device.run("status --json")];
    providers[1].kill();
    outcomes.push(device.fails("ls", 5, &providers[1].port.to_string()));
    for provider in &providers {
        let credential = provider.line.rsplit('/').next().unwrap();
        assert!(
            outcomes.iter().all(|it| !it.out.contains(credential) && !it.err.contains(credential))
        );
    }
}

#[test]
fn on_two_servers_a_side_that_may_be_named_in_any_order() {
    let mut providers = [(); 4].map(|()| Provider::new());
    let device = Device::at(location([&providers[..2], &providers[2..]]), SMALL);
    device.put("file", noise(0, 900_000));
    assert!(providers.iter().all(|it| !it.chunks().is_empty()));

    providers.reverse();
    let mut other = device.teammate();
    other.variables = location([&providers[..2], &providers[2..]]);
    other.assert_holds("file", noise(0, 900_000));
    other.fails("check", 0, "No problems");
    other.variables = location([&providers[..1], &providers[2..3]]);
    other.fails("ls", 2, "has 4 servers");
}

#[test]
#[ignore = "needs MinIO"]
fn with_one_side_on_s3() {
    let (minio, mut machine) = (Minio::start(), Device::blank());
    machine.variables = minio.variables();
    let on_s3 = Provider::on(machine, &format!("--data {}", minio.location("side")));
    let sides = [[on_s3], [Provider::new()]];
    every_command_works(&Device::at(location([&sides[0], &sides[1]]), SMALL));
}

#[test]
fn init_uploads_next_to_nothing_and_says_what_collusion_reveals() {
    let (providers, mut device) = ([Provider::new(), Provider::new()], Device::without_vault());
    device.variables = location([&providers[..1], &providers[1..]]);
    device.fails("init --capacity 1TiB --argon2-memory 8MiB", 0, "If the two sides share");
    for provider in &providers {
        assert!(provider.machine.files("data").values().map(Vec::len).sum::<usize>() < 64 << 10);
    }
    assert_eq!(device.json("status")["mode"], "split");
    assert_eq!(device.status("capacity_bytes"), 1 << 40);
}

#[test]
fn wrong_settings_create_nothing() {
    let (providers, device) = ([Provider::new(), Provider::new()], Device::without_vault());
    let [a, b] = providers.each_ref().map(|it| &it.line);
    for (options, words) in [
        (format!("--vault {a},{b} --slots 64"), "takes only"),
        (format!("--vault {a},{b} --period 128"), "takes only"),
        (format!("--vault {a},{b} --block-size 1MiB"), "block size"),
        (format!("--vault {a},{b} --capacity 1k"), "capacity"),
        (format!("--vault {a},{b} --mode remote"), "split"),
        (format!("--vault {a} --mode split"), "two"),
        (format!("--vault {a},{a}"), "twice"),
        (format!("--vault {a},{b},{b}"), "two"),
        ("--mode split".into(), "two"),
    ] {
        device.fails(&format!("init {options}"), 2, words);
    }
    assert!(providers.iter().all(|it| it.machine.files("data/blobs").is_empty()));
}

#[test]
fn neither_a_server_nor_the_device_holds_a_name_or_a_byte_in_the_clear() {
    let (device, providers) = vault(SMALL);
    device.put("telltale-name", b"telltale-text ".repeat(50_000));
    let served = providers.iter().flat_map(|it| it.machine.files("data"));
    for (name, bytes) in served.chain(device.files("home")) {
        assert!(!bytes.windows(8).any(|it| it == b"telltale"), "{name}");
    }
}

#[test]
fn the_recovery_key_opens_a_vault_whose_header_is_lost() {
    let (device, providers) = vault(SMALL);
    device.put("file", "kept");
    for provider in &providers {
        ["header", "spare"]
            .iter()
            .for_each(|it| provider.machine.remove(&format!("data/blobs/{it}")));
        device.teammate().assert_holds("file", "kept");
    }
    device.fails("init", 1, "header is lost");
}

#[test]
fn a_server_that_alters_its_data_is_named_and_the_rest_can_be_saved() {
    let (device, providers) = vault(SMALL);
    device.put("file", noise(0, 2 << 20));
    let chunks = providers[1].chunks();
    let mut kept = Vec::new();
    for path in &chunks {
        kept.push(fs::read(path).unwrap());
        fs::write(path, Vec::from_iter(kept.last().unwrap().iter().map(|it| it ^ 1))).unwrap();
    }
    let outcome = device.fails("cat file", 4, "failed its check");
    assert!(outcome.bytes.is_empty() && outcome.err.contains(&providers[1].port.to_string()));
    device.fails("check", 4, "level");

    chunks.iter().zip(&kept).for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    device.assert_holds("file", noise(0, 2 << 20));
    device.put("small", "saved");
    fs::remove_file(&providers[1].chunks()[0]).unwrap();
    let blobs = providers.each_ref().map(|it| it.machine.files("data"));
    device.teammate().fails("cat small --salvage", 0, "has lost or altered");
    assert_eq!(device.ok("cat small --salvage"), "saved");
    assert!(providers.each_ref().map(|it| it.machine.files("data")) == blobs);
    device.fails("check --repair", 4, "missing");
    device.run("check --repair --accept-loss");
    device.put("next", "works");
    device.fails("check", 0, "No problems");
}

#[test]
fn a_vault_with_a_wiped_server_can_be_made_to_work_again() {
    let (device, mut providers) = vault(SMALL);
    device.put("file", noise(0, 2 << 20));
    device.assert_holds("file", noise(0, 2 << 20));
    providers[0].kill();
    providers[0].machine.remove("data/blobs");
    providers[0].start();
    device.fails("ls", 4, "--keep-newest");
    device.fails("takeover --keep-newest", 0, "unreadable block");
    device.run("check --repair --accept-loss");
    device.put("next", "works");
    device.teammate().fails("check", 0, "No problems");
}
