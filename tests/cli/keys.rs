//! Passphrases, recovery keys and the header.

use crate::rig::{Device, Outcome, PASSPHRASE, run};
use crate::terminal::on_terminal;

const CHEAP: &str = "--argon2-memory 8MiB --argon2-passes 1";

fn with(device: &Device, secret: &str, line: &str) -> Outcome {
    run(device.command(line).env("CALIGO_PASSPHRASE", secret))
}

fn set(device: &Device, old: &str, line: &str, new: &str) -> Outcome {
    run(device
        .command(&format!("{line} {CHEAP}"))
        .env("CALIGO_PASSPHRASE", old)
        .env("CALIGO_NEW_PASSPHRASE", new))
}

#[test]
fn one_passphrase_opens_the_vault_whichever_way_it_comes() {
    let device = Device::new();
    device.put("note", "note");
    with(&device, PASSPHRASE, "ls").exits(0, "note");
    for (start, end) in [("", ""), ("", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
        device.write("saved", format!("{start}{PASSPHRASE}{end}"));
        with(&device, "ignored", "ls --passphrase-file saved").exits(0, "note");
    }
    run(device.command("ls --passphrase-command").arg("cat saved").env_remove("CALIGO_PASSPHRASE"))
        .exits(0, "note");
    let screen = on_terminal(
        device.command("ls").env_remove("CALIGO_PASSPHRASE"),
        &[("Passphrase: ", PASSPHRASE)],
    );
    assert!(screen.contains("note") && !screen.contains(PASSPHRASE), "{screen}");

    with(&device, "wrong", "ls").exits(3, "wrong passphrase");
    with(&device, &format!("{PASSPHRASE} "), "ls").exits(3, "spaces count");
    with(&device, "", "ls").exits(2, "--passphrase-file");
    device.fails("ls --passphrase-file nothing", 1, "nothing");
    device.fails("ls --passphrase-file /dev/zero", 2, "at most");
    device.fails("ls --passphrase-command false", 1, "failed");
}

#[test]
fn a_new_passphrase_is_typed_twice() {
    let device = Device::without_vault();
    let init = |again| {
        on_terminal(
            device.command(&format!("init {CHEAP}")).env_remove("CALIGO_PASSPHRASE"),
            &[("New passphrase: ", PASSPHRASE), ("Once more: ", again)],
        )
    };
    assert!(init("typo").contains("differ") && !device.path("vault").exists());
    assert!(init(PASSPHRASE).contains("Recovery key"));
    device.ok("ls");
}

#[test]
fn accents_and_recovery_keys_may_be_typed_another_way() {
    let device = Device::without_vault();
    with(&device, "caf\u{e9}", &format!("init {CHEAP}")).exits(0, "Recovery key");
    let key = with(&device, "cafe\u{301}", "key recovery").exits(0, "").out;
    with(&device, &key.to_lowercase().replace('-', "  "), "ls").exits(0, "");
    let typo = format!("{}{}", if key.starts_with('A') { 'B' } else { 'A' }, &key[1..]);
    with(&device, &typo, "ls").exits(3, "typing error");
    with(&device, &Device::new().secret.unwrap(), "ls").exits(3, "not that of the vault");
}

#[test]
fn keys_can_be_added_changed_and_removed() {
    let device = Device::new();
    device.put("note", "note");
    let (old_folder, first) =
        (device.folder(), device.json("key list")[0]["id"].as_str().unwrap().to_owned());
    device.fails(&format!("key remove {first}"), 1, "only key");
    set(&device, PASSPHRASE, "key add desk", "second").exits(0, "");
    set(&device, "second", "key change", "third").exits(0, "old copy");
    with(&device, "second", "ls").exits(3, "");
    assert_eq!(device.json("key list")[1]["label"], "desk");
    with(&device, "third", &format!("key remove {first}")).exits(0, "caligo copy");
    with(&device, PASSPHRASE, "ls").exits(3, "");
    with(&device.peer(), "third", "ls").exits(0, "note");
    set(&device.peer(), "third", "key add", "fourth").exits(3, "takeover");

    // An old header does not bring a removed key back to a device that has seen the new one.
    device.set_folder(&old_folder);
    with(&device, PASSPHRASE, "ls").exits(3, "");
    with(&device, "third", "check").exits(4, "header/4 is missing");
    with(&device, "third", "check --repair").exits(0, "restored header/4");
    with(&device.peer(), PASSPHRASE, "ls").exits(3, "");
}

#[test]
fn a_lost_header_costs_nothing() {
    let device = Device::new();
    device.put("note", "note");
    device.remove("vault/header");
    with(&device, PASSPHRASE, "init").exits(1, "holds a vault");
    with(&device.peer(), PASSPHRASE, "ls").exits(0, "header/1 is missing");
    device.remove("vault/spare");
    with(&device, PASSPHRASE, "init").exits(1, "header is lost");

    let other = device.peer();
    with(&other, PASSPHRASE, "ls").exits(4, "recovery key");
    other.assert_holds("note", "note");
    other.ok("takeover");
    set(&other, other.secret.as_ref().unwrap(), "key add", "new").exits(0, "");
    with(&other, "new", "check").exits(0, "");
    device.ok("check --repair");
    with(&device, PASSPHRASE, "check").exits(0, "");
}

#[test]
fn another_vaults_header_does_not_displace_the_spare() {
    let device = Device::new();
    device.put("note", "note");
    device.set_file("header/1", Some(&Device::new().folder()["header/1"]));
    with(&device.peer(), PASSPHRASE, "cat note").exits(0, "note");
    with(&device, PASSPHRASE, "check --repair").exits(0, "restored header/1");
}
