//! A mount, which is the device's one client.

use std::fs;

use caligo_testkit::noise;
use rustix::process::Signal;

use super::{SMALL, vault};
use crate::rig::wait_until;

#[test]
#[ignore = "needs FUSE"]
fn commands_go_through_it_and_other_devices_wait_for_it() {
    let (device, _providers) = vault(SMALL);
    let (other, mount) = (device.teammate(), device.mount(""));
    device.write("mnt/dir/first", noise(0, 900_000));
    device.assert_holds("dir/first", noise(0, 900_000));
    device.put("second", "2");
    assert_eq!(fs::read(device.path("mnt/second")).unwrap(), b"2");
    device.fails("mount again", 5, "already");
    device.fails("check", 5, "unmount");
    other.fails("ls", 3, "another device");
    mount.unmount();

    let mount = other.mount("--read-only");
    assert!(fs::read(other.path("mnt/dir/first")).unwrap() == noise(0, 900_000));
    mount.unmount();
    device.fails("check", 0, "No problems found in 3 paths");
}

#[test]
#[ignore = "needs FUSE"]
fn what_was_synced_survives_a_crash_and_what_is_not_pending_the_loss_of_the_device() {
    let (device, _providers) = vault(SMALL);
    let mount = device.mount("");
    device.sh("echo first > mnt/file; sync mnt/file");
    mount.end(Signal::KILL);

    let mount = device.mount("");
    device.sh("echo second >> mnt/file; sync mnt/file");
    assert!(device.status("pending_bytes") > 0);
    wait_until(|| {
        // Asking is an access too, and the checkpoint waits for a pause.
        std::thread::sleep(std::time::Duration::from_secs(12));
        device.status("pending_bytes") == 0
    });
    mount.end(Signal::KILL);
    let other = device.teammate();
    other.ok("takeover");
    other.assert_holds("file", "first\nsecond\n");
}

#[test]
#[ignore = "needs FUSE, git and SQLite"]
fn git_and_sqlite_work() {
    let (device, _providers) = vault("--capacity 32MiB");
    crate::distant::git_and_sqlite_work(&device);
}

#[test]
#[ignore = "needs FUSE"]
fn catching_up_makes_what_is_pending_survive_the_loss_of_the_device() {
    let (device, _providers) = vault(SMALL);
    let mount = device.mount("");
    device.sh("echo first > mnt/file; sync mnt/file");
    assert!(device.status("pending_bytes") > 0);
    device.ok("drip --catch-up");
    mount.end(Signal::KILL);
    let other = device.teammate();
    other.ok("takeover");
    other.assert_holds("file", "first\n");
}
