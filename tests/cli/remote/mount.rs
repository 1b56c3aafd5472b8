//! Mounts on several devices at once.

use std::fs::{self, File};
use std::io::Read;
use std::time::{Duration, Instant};

use caligo_testkit::noise;
use rustix::process::Signal;

use super::SMALL;
use crate::rig::{Device, wait_until};

fn shows(device: &Device, name: &str, bytes: impl AsRef<[u8]>) {
    wait_until(|| {
        fs::read(device.path("mnt").join(name)).is_ok_and(|found| found == bytes.as_ref())
    });
}

#[test]
#[ignore = "needs FUSE"]
fn two_writers_and_a_reader_see_each_other() {
    let one = Device::with(SMALL);
    let [other, reader] = [one.teammate(), one.teammate()];
    let mounts = [one.mount(""), other.mount(""), reader.mount("--read-only")];
    one.write("mnt/dir/first", noise(0, 900_000));
    other.write("mnt/dir/second", "2");
    for device in [&one, &other, &reader] {
        shows(device, "dir/first", noise(0, 900_000));
        shows(device, "dir/second", "2");
    }
    let mut held = File::open(one.path("mnt/dir/second")).unwrap();
    other.write("mnt/dir/second", "longer");
    shows(&one, "dir/second", "longer");
    let mut kept = String::new();
    assert!(held.read_to_string(&mut kept).is_ok() && kept == "2");
    drop(held);

    // Commands and the mount of one device see each other at once.
    one.write("mnt/third", "3");
    one.assert_holds("third", "3");
    one.put("third", "three");
    assert_eq!(fs::read(one.path("mnt/third")).unwrap(), b"three");
    one.fails("mount again", 5, "already");
    mounts.into_iter().for_each(|mount| drop(mount.unmount()));
    reader.fails("check", 0, "No problems found in 4 paths");
}

#[test]
#[ignore = "needs FUSE"]
fn what_was_synced_survives_the_loss_of_the_device() {
    let one = Device::with(SMALL);
    let mount = one.mount("");
    one.sh("echo kept > mnt/file; sync mnt/file");
    mount.end(Signal::KILL);
    one.teammate().assert_holds("file", "kept\n");
}

#[test]
#[ignore = "needs FUSE"]
fn an_idle_mount_makes_no_access_holds_no_room_and_wakes_to_the_newest_files() {
    let one = Device::with(SMALL);
    let (other, mount) = (one.teammate(), one.mount(""));
    one.write("mnt/large", noise(0, 3 << 20));
    one.sh("echo old > mnt/changed; echo same > mnt/same; sync mnt/large");
    let (mut last, mut since) = (Vec::new(), Instant::now());
    // Longer than it stays awake for.
    wait_until(|| {
        let queries = crate::rig::below(&one.path("vault/query"));
        if std::mem::replace(&mut last, queries) != last {
            since = Instant::now();
        }
        since.elapsed() > Duration::from_secs(12)
    });
    other.ok("rm large");
    other.put("next", noise(1, 3 << 20));
    other.put("changed", "new text");
    assert_eq!(one.sh("ls mnt; cat mnt/same mnt/changed"), "changed\nnext\nsame\nsame\nnew text");
    one.write("mnt/after", "awake");
    mount.unmount();
    other.assert_holds("after", "awake");
    other.fails("check", 0, "No problems");
}

#[test]
#[ignore = "needs FUSE"]
fn a_mount_that_has_lost_its_lease_goes_on() {
    let one = Device::with(SMALL);
    let (other, mount) = (one.teammate(), one.mount(""));
    one.sh("echo first > mnt/file; sync mnt/file");
    let held = File::open(one.path("mnt/file")).unwrap();
    other.ok("takeover --drop-unfinished");
    other.put("news", "here");
    shows(&one, "news", "here");
    one.sh("echo second >> mnt/file; sync mnt/file");
    drop(held);
    mount.unmount();
    other.assert_holds("file", "first\nsecond\n");
}

#[test]
#[ignore = "needs FUSE, git and SQLite"]
fn git_and_sqlite_work() {
    crate::distant::git_and_sqlite_work(&Device::with("--mode remote --capacity 32MiB"));
}

#[test]
#[ignore = "needs FUSE"]
fn a_removed_file_that_is_open_outlasts_another_devices_mount() {
    let one = Device::with(SMALL);
    let (other, mount) = (one.teammate(), one.mount(""));
    one.sh("seq 9999 > mnt/file; sync mnt/file");
    let mut held = File::open(one.path("mnt/file")).unwrap();
    one.sh("rm mnt/file; sync mnt");
    let used = other.status("used_bytes");
    other.mount("").unmount();
    assert_eq!(other.status("used_bytes"), used);
    let mut kept = String::new();
    assert!(held.read_to_string(&mut kept).is_ok() && kept.lines().count() == 9999);
    drop(held);
    mount.unmount();
    assert_ne!(other.status("used_bytes"), used);
}

#[test]
#[ignore = "needs FUSE"]
fn a_reader_whose_tree_is_freed_under_it_goes_on_in_the_newest() {
    let one = Device::with(SMALL);
    (0..300).for_each(|number| one.write(format!("tree/{number:0>100}"), ""));
    one.ok("put tree");
    let reader = one.teammate();
    let mount = reader.mount("--read-only");
    let listing = fs::read_dir(reader.path("mnt/tree")).unwrap();
    one.sh("touch -d 2001-01-01 tree/*");
    one.ok("put tree");
    assert_eq!(listing.map(Result::unwrap).count(), 300);
    mount.unmount();
}
