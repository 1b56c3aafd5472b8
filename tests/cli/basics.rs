//! Each command's main job.

use std::process::Stdio;

use caligo_testkit::noise;

use crate::rig::{Device, Outcome, PASSPHRASE, below, run};

fn with_photos() -> Device {
    let device = Device::new();
    device.write("photos/secret-name", "a very private sentence");
    device.write("photos/2026/large", noise(0, 300_000));
    device.ok("put photos");
    device
}

#[test]
fn a_folder_comes_back_as_it_was_and_nothing_is_overwritten_unasked() {
    let device = with_photos();
    device.ok("get /photos out");
    assert_eq!(device.describe("out"), device.describe("photos"));
    device.write("out/secret-name", "mine");
    device.fails("get /photos out", 1, "--force");
    assert_eq!(device.files("out")["secret-name"], b"mine");
    device.ok("get /photos out --force");
    assert_eq!(device.describe("out"), device.describe("photos"));
    device.fails("get /photos vault/out", 2, "the provider would read it");
    device.fails("get /nothing out2", 1, "/nothing: no such file");
}

#[test]
fn nothing_is_on_disk_in_the_clear() {
    let device = with_photos();
    device.write("queued/secret-name", "a very private sentence");
    device.ok("put queued --queue --device-name private-laptop");
    let files = ["vault", "home"].into_iter().flat_map(|top| device.files(top));
    for (name, bytes) in files {
        for secret in ["secret-name", "private", "photos", PASSPHRASE] {
            assert!(
                !bytes.windows(secret.len()).any(|it| it == secret.as_bytes()),
                "{secret} in {name}"
            );
        }
    }
    let is_private = |path: &std::path::PathBuf| {
        std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o77 == 0
    };
    assert!(below(&device.path("home")).iter().all(is_private));
}

#[test]
fn put_stores_only_what_changed_and_a_dry_run_stores_nothing() {
    let device = with_photos();
    let before = device.folder();
    assert_eq!(device.json("put photos")["unchanged"], 4);
    device.write("photos/new", "new");
    device.write("photos/skip.tmp", "skip");
    device.remove("photos/secret-name");
    let listed = device.ok("put photos --delete --dry-run --exclude *.tmp");
    assert!(
        listed.contains("add    /photos/new\n") && listed.contains("remove /photos/secret-name\n"),
        "{listed}"
    );
    assert!(device.folder() == before);

    device.ok("put photos --exclude *.tmp");
    assert_eq!(device.ok("ls photos"), "2026\nnew\nsecret-name\n");
    device.ok("put photos --delete --exclude *.tmp");
    device.ok("put photos/new --to a/b");
    assert_eq!(
        device.ok("ls -R"),
        "/a\n/a/b\n/a/b/new\n/photos\n/photos/2026\n/photos/2026/large\n/photos/new\n"
    );
}

#[test]
fn names_can_be_made_moved_and_removed_and_a_refusal_writes_nothing() {
    let device = with_photos();
    device.ok("mkdir a/b");
    device.ok("mv photos/secret-name a/b");
    device.assert_holds("a/b/secret-name", "a very private sentence");
    let before = device.folder();
    device.fails("mkdir a", 1, "already exists");
    device.fails("rm a", 1, "-r");
    device.fails("rm photos/2026/large nothing", 1, "/nothing");
    device.fails("rm -r /", 2, "top folder");
    device.fails("mv a a/b", 2, "into itself");
    device.fails("mv a/b/secret-name nowhere/", 1, "/nowhere");
    device.fails("mv a/b/secret-name photos/2026/large", 1, "--force");
    device.fails("cat a", 1, "is a folder");
    assert!(device.folder() == before);
    device.ok("mv a/b/secret-name photos/2026/large --force");
    device.ok("rm -r a");
    assert_eq!(device.json("ls photos/2026")[0]["size_bytes"], 23);
    assert!(device.ok("ls -l").starts_with("drwx"));
    device.ok("check");
}

#[test]
fn a_snapshot_keeps_its_files_and_status_tells_where_the_space_is() {
    let device = with_photos();
    device.ok("snapshot create before");
    device.fails("snapshot create before", 1, "already");
    device.ok("rm -r photos");
    let status = device.json("status");
    assert_eq!(
        (&status["mode"], &status["capacity_bytes"], &status["pending_bytes"]),
        (&"sync".into(), &(4 << 20).into(), &0.into())
    );
    assert!(device.status("live_bytes") < 1000 && device.status("snapshot_bytes") > 300_000);
    device.ok("get photos out --snapshot before");
    assert_eq!(device.describe("out"), device.describe("photos"));
    assert_eq!(device.json("snapshot list")[0]["name"], "before");
    device.ok("snapshot delete before");
    assert!(device.status("used_bytes") < 1000 && device.status("returning_bytes") > 0);
    device.fails("ls --snapshot before", 1, "no snapshot");
}

#[test]
fn a_copy_has_all_files_and_snapshots_under_a_key_of_its_own() {
    let (mut source, target) = (with_photos(), Device::with("--capacity 2MiB"));
    source.ok("snapshot create before");
    source.put("later", "later");
    source.ok("rm photos/2026/large");
    source.secret = Some(PASSPHRASE.into());
    source.ok("--vault other init --capacity 2MiB --argon2-memory 8MiB");
    source.fails("copy --to nowhere", 1, "caligo init");
    source.fails("copy --to vault", 2, "this very vault");
    source.ok("copy --to other");
    source.fails("copy --to other", 1, "--force");
    source.ok("copy --to other --force");
    assert_eq!(source.ok("--vault other ls -lR"), source.ok("ls -lR"));
    source.ok("--vault other get photos out --snapshot before");
    assert_eq!(source.describe("out"), source.describe("photos"));
    assert_ne!(source.ok("--vault other key recovery"), source.ok("key recovery"));
    run(source.command("copy --to").arg(target.path("vault"))).exits(3, "takeover");
}

#[test]
fn errors_are_json_too_and_a_closed_pipe_is_no_error() {
    let device = with_photos();
    let failure: serde_json::Value =
        serde_json::from_str(&device.fails("ls nothing --json", 1, "").out).unwrap();
    assert_eq!(failure["error"]["kind"], "not_found");
    let mut cat = device
        .command("cat photos/2026/large")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(cat.stdout.take());
    assert_eq!(Outcome::from(cat.wait_with_output().unwrap()).exits(0, "").err, "");
    let full = std::fs::File::create("/dev/full").unwrap();
    run(device.command("cat photos/secret-name").stdout(full)).exits(1, "full");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Device::blank().ok(&format!("completions {shell}")).contains("until-drained"));
    }
}
