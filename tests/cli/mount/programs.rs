//! Real programs, and the suites that judge file systems.

use std::os::unix::fs::PermissionsExt;

use crate::rig::Device;

const PJDFSTEST: &str = r#"
features = { posix_fallocate = {}, rename_ctime = {}, utime_now = {}, utimensat = {} }
settings = { allow_remount = false, naptime = 0.02 }
dummy_auth.entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"#;

const FSX: &str = "
flen = 4194304
weights = { read = 10, write = 10, mapread = 10, mapwrite = 10, truncate = 2, close_open = 1, invalidate = 1, fsync = 1, fdatasync = 1 }
";

fn roomy() -> Device {
    Device::with("--capacity 256MiB")
}

#[test]
#[ignore = "needs FUSE, root and pjdfstest"]
fn pjdfstest_passes() {
    let device = roomy();
    std::fs::set_permissions(device.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    device.write("settings.toml", PJDFSTEST);
    let mount = device.mount("--allow-other");
    let report = device.sh("pjdfstest -c settings.toml -p $PWD/mnt | tail -n 100");
    let summary = report.lines().find(|line| line.starts_with("Summary")).unwrap();
    let passed: u32 =
        summary.split(", ").find_map(|part| part.strip_suffix(" passed")).unwrap().parse().unwrap();
    assert!(summary.starts_with("Summary: 0 failed") && passed >= 380, "{report}");
    mount.unmount();
    device.ok("check");
}

#[test]
#[ignore = "needs FUSE and fsx"]
fn fsx_runs_clean() {
    let device = roomy();
    device.write("usual.toml", FSX);
    // Also with holes, and with a page cache that keeps being dropped.
    device.write(
        "harder.toml",
        FSX.replace(
            "read = 10, write",
            "punch_hole = 3, posix_fallocate = 1, posix_fadvise = 10, read = 10, write",
        ),
    );
    let mount = device.mount("--drip-time 200ms");
    for settings in ["usual", "harder"] {
        assert!(
            device
                .sh(&format!("fsx -f {settings}.toml -N 10000 -S 1 mnt/{settings}"))
                .contains("A-OK")
        );
    }
    let seen = device.files("mnt");
    mount.unmount();
    device.ok("check");
    device.ok("get / out");
    assert!(device.files("out") == seen);
}

#[test]
#[ignore = "needs FUSE and git"]
fn git_commits_collects_and_checks() {
    let device = roomy();
    let mount = device.mount("");
    device.sh("git init -q mnt/repo; cd mnt/repo; git config user.name test; git config user.email test@example.invalid
        for round in 1 2 3 4 5; do
            for file in $(seq 40); do seq $round $((file * 100)) > $file; done
            git add .; git commit -qm $round
        done
        git gc -q; git fsck --strict");
    mount.unmount();
    let mount = device.mount("");
    assert_eq!(
        device.sh("cd mnt/repo; git fsck --strict; git status --short; git log --format=%s"),
        "5\n4\n3\n2\n1\n"
    );
    mount.unmount();
}

#[test]
#[ignore = "needs FUSE and sqlite3"]
fn two_processes_share_a_database_and_do_not_flood_the_journal() {
    let device = roomy();
    let mount = device.mount("");
    device.sh("sqlite3 mnt/db 'pragma journal_mode=wal; create table t(writer, filler)'
        insert() {
            for row in $(seq 500); do echo \"insert into t values($1, randomblob(500));\"; done |
                sqlite3 -bail -cmd '.timeout 100000' -cmd 'pragma synchronous=full' mnt/db
        }
        insert 1 & first=$!; insert 2; wait $first");
    mount.unmount();
    assert!(device.status("pending_bytes") < 16 << 20);
    let mount = device.mount("");
    assert_eq!(
        device
            .sh("sqlite3 mnt/db 'pragma integrity_check; select count(*) from t group by writer'"),
        "ok\n500\n500\n"
    );
    mount.unmount();
}

#[test]
#[ignore = "needs FUSE, root and rsync"]
fn a_second_rsync_does_nothing() {
    let device = roomy();
    device.sh("mkdir -p tree/a/empty; cd tree; seq 300000 > a/long; : > none; ln a/long twin; ln -s nowhere link
        mkfifo fifo; mknod device c 1 300; chmod 2750 a; chown daemon none; find . -exec touch -hd 2001-01-01 {} +
        touch -d 1960-01-01 none");
    let mount = device.mount("");
    device.sh("rsync -aH tree mnt");
    assert_eq!(device.sh("rsync -aHi tree mnt"), "");
    mount.unmount();
    let mount = device.mount("");
    assert_eq!(device.sh("rsync -aHci tree mnt"), "");
    assert_eq!(device.describe("mnt/tree"), device.describe("tree"));
    mount.unmount();
}
