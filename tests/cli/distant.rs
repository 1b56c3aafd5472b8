//! What holds in every mode across a network.

use caligo_testkit::noise;

use crate::rig::{Device, PASSPHRASE, run};

/// It needs an empty vault of 4 MiB.
pub fn every_command_works(one: &Device) {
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
    if one.json("status")["mode"] == "cluster" {
        other.fails("grow 8MiB", 2, "caligo copy");
        one.write("huge", noise(1, 2 << 20));
    } else {
        other.ok("grow 8MiB");
        other.fails("grow 1MiB", 2, "cannot shrink");
    }
    one.ok("put huge");
    other.assert_holds("huge", std::fs::read(one.path("huge")).unwrap());

    run(other
        .command("key add second --argon2-memory 8MiB")
        .env("CALIGO_NEW_PASSPHRASE", "another"))
    .exits(0, "Added");
    run(one.command("ls").env("CALIGO_PASSPHRASE", "another")).exits(0, "huge");
    run(one.command("ls").env("CALIGO_PASSPHRASE", "wrong")).exits(3, "wrong passphrase");
    one.fails("drip --until-drained", 0, "Nothing is pending");
    one.fails("drip", 2, "when");
    one.fails("put docs --queue", 2, "when");
    other.fails("check", 0, "No problems found in 3 paths");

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

pub fn git_and_sqlite_work(one: &Device) {
    let mount = one.mount("");
    one.sh("cd mnt; git init -q repo; cd repo; seq 5000 > numbers; git add .; git -c user.name=n -c user.email=n@example.org commit -qm first; git gc -q");
    one.sh("sqlite3 mnt/db 'pragma journal_mode=wal; create table t(n); insert into t select value from generate_series(1, 5000)'");
    mount.unmount();
    let other = one.teammate();
    let mount = other.mount("");
    assert_eq!(
        other.sh(
            "git -C mnt/repo fsck; sqlite3 mnt/db 'pragma integrity_check; select count(*) from t'"
        ),
        "ok\n5000\n"
    );
    mount.unmount();
}
