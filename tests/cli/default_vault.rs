//! The vault that needs no set-up.

use caligo_testkit::noise;

use crate::rig::{Device, PASSPHRASE, run};

#[test]
fn the_first_put_creates_it_and_nothing_else_does() {
    let device = Device::blank();
    device.write("docs/note", "note");
    device.fails("ls", 1, "caligo put");
    device.fails("put typo", 1, "typo");
    assert!(device.ok("put docs --dry-run").contains("/docs/note"));
    device.fails("--vault typo put docs", 1, "caligo init");
    run(device.command("put docs").env("CALIGO_VAULT", "")).exits(2, "empty");
    assert!(!device.path("typo").exists() && device.files("home").is_empty());

    let first = device.run("put docs").exits(0, "caligo move");
    assert!(first.err.contains(device.ok("key recovery").trim()));
    assert_eq!(device.run("put docs").exits(0, "").err, "");
    device.fails("init", 1, "already");
    device.assert_holds("docs/note", "note");
}

#[test]
fn it_follows_the_xdg_variables() {
    let device = Device::blank();
    device.write("note", "note");
    let mut put = device.command("put note");
    run(put
        .env_remove("CALIGO_HOME")
        .env("HOME", device.path("me"))
        .env("XDG_STATE_HOME", device.path("state")))
    .exits(0, "");
    assert!(
        device.path("me/.local/share/caligo/vault.key").exists()
            && !device.files("state/caligo").is_empty()
    );
}

#[test]
fn it_grows_by_itself_and_outlives_its_journals_and_caches() {
    let device = Device::blank();
    device.ok("init --capacity 256KiB");
    device.put("large", noise(0, 3_000_000));
    assert_eq!(device.status("capacity_bytes"), 4 << 20);
    device.put("large", noise(0, 3_000_000));
    assert_eq!(device.status("capacity_bytes"), 4 << 20);
    device.put("large", noise(1, 3_000_000));
    device.remove("home/state");
    device.remove("home/cache");
    device.put("later", "later");
    device.assert_holds("large", noise(1, 3_000_000));
}

#[test]
fn in_a_synced_folder_it_does_not_grow_for_a_write_that_is_to_be_hidden() {
    let device = Device::blank();
    device.ok("init --capacity 256KiB");
    run(device.command("move vault").env("CALIGO_PASSPHRASE", PASSPHRASE)).exits(0, "");
    device.write("large", noise(0, 1 << 20));
    device.fails("put large --queue", 1, "caligo grow");
    device.run("put large").exits(0, "grows");
}

#[test]
fn eight_first_puts_at_once_make_one_vault_with_all_files() {
    let device = Device::blank();
    let start = |number| {
        device.write(format!("f{number}"), "text");
        device.start(&format!("put f{number}"))
    };
    let puts: Vec<_> = (0..8).map(start).collect();
    let outcomes = puts.into_iter().map(|put| put.wait().exits(0, ""));
    assert_eq!(outcomes.filter(|it| it.err.contains("Recovery key")).count(), 1);
    assert_eq!(device.ok("ls").lines().count(), 8);
}

#[test]
fn moving_it_sets_a_passphrase_and_is_remembered() {
    let device = Device::blank();
    device.put("note", "note");
    device.fails("move first", 2, "CALIGO_PASSPHRASE");
    run(device.command("move first").env("CALIGO_PASSPHRASE", PASSPHRASE)).exits(0, "");
    assert!(!device.path("home/data/vault").exists());
    device.write("first/.DS_Store", "junk");
    device.ok("move vault");
    assert_eq!(Vec::from_iter(device.files("first").into_keys()), [".DS_Store"]);
    device.put("later", "later");

    let mut other = device.peer();
    other.secret = Some(PASSPHRASE.into());
    assert_eq!(other.ok("ls"), "later\nnote\n");
    run(device.command("move").arg(other.path("vault"))).exits(1, "holds a vault");
    other.fails("move elsewhere", 2, "default vault");

    std::fs::rename(device.path("vault"), device.path("unplugged")).unwrap();
    device.fails("put note", 1, "was moved to");
    std::fs::rename(device.path("unplugged"), device.path("vault")).unwrap();
    run(device.command("key remove").arg("key file")).exits(0, "");
    assert!(!device.path("home/data/vault.key").exists());
    device.fails("ls", 2, "CALIGO_PASSPHRASE");
    run(device.command("ls").env("CALIGO_PASSPHRASE", PASSPHRASE)).exits(0, "later");
}
