//! Mounts that are stopped, or killed under load.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caligo_testkit::{dice, noise};
use rand::RngExt;
use rustix::process::Signal;

use crate::rig::{Device, wait_until};

fn content(number: u64) -> Vec<u8> {
    noise(number, (number * 7919 % 100_000) as usize)
}

#[test]
#[ignore = "needs FUSE"]
fn after_kill_9_under_load_every_synced_file_is_whole() {
    let (device, synced, mut dice) =
        (Device::with("--capacity 512MiB"), AtomicU64::new(0), dice(0));
    for round in 0..8 {
        let mount = device.mount("--drip-time 100ms");
        let (dir, goal) = (
            File::open(device.path("mnt")).unwrap(),
            synced.load(Relaxed) + dice.random_range(1..100),
        );
        // Through the open folder, nothing lands beside the mount once it has gone.
        let at =
            |name: &str| format!("/proc/self/fd/{}/{name}", std::os::fd::AsRawFd::as_raw_fd(&dir));
        let save = || {
            let number = synced.load(Relaxed);
            let mut file = File::create(at("draft"))?;
            file.write_all(&content(number)).and_then(|()| file.sync_all())?;
            fs::rename(at("draft"), at(&number.to_string())).and_then(|()| dir.sync_all())?;
            std::io::Result::Ok(synced.fetch_add(1, Relaxed))
        };
        let churn = || {
            let mut file = File::create(at("churn"))?;
            fs::remove_file(at("churn")).and_then(|()| file.write_all(&noise(round, 300_000)))
        };
        std::thread::scope(|scope| {
            scope.spawn(|| while save().is_ok() {});
            scope.spawn(|| while churn().is_ok() {});
            wait_until(|| synced.load(Relaxed) >= goal);
            mount.end(Signal::KILL);
        });
        // Either the next mount or any other command finds the log.
        if round % 2 == 1 {
            let last = synced.load(Relaxed) - 1;
            device.assert_holds(&last.to_string(), content(last));
            device.ok("check");
        }
    }
    let mount = device.mount("");
    for number in 0..synced.into_inner() {
        assert!(
            fs::read(device.path(format!("mnt/{number}"))).unwrap() == content(number),
            "{number}"
        );
    }
    mount.unmount();
    device.ok("check");
    assert_eq!(device.status("items"), device.ok("ls").lines().count() as u64);
}

#[test]
#[ignore = "needs FUSE"]
fn what_is_pending_at_an_unmount_is_told_and_published_next_time() {
    let device = Device::with("--capacity 128MiB");
    let mount = device.mount("--drip-time 1h");
    device.write("mnt/large", noise(0, 50 << 20));
    let status = device.ok("status");
    assert!(status.contains("50 MiB, to be published in about 1day"), "{status}");
    mount.unmount().exits(0, "50 MiB is pending");
    let mount = device.mount("--drip-time 10ms");
    wait_until(|| device.status("pending_bytes") == 0);
    mount.unmount();
    device.peer().assert_holds("large", noise(0, 50 << 20));
}

#[test]
#[ignore = "needs FUSE"]
fn a_signal_unmounts_and_keeps_what_an_open_file_was_given() {
    for (signal, options) in [(Signal::INT, ""), (Signal::TERM, "--burst")] {
        let device = Device::new();
        let mount = device.mount(options);
        let mut open = File::create(device.path("mnt/open")).unwrap();
        open.write_all(b"never closed").unwrap();
        mount.end(signal).exits(0, "still using");
        assert_eq!(fs::read_dir(device.path("mnt")).unwrap().count(), 0);
        device.assert_holds("open", "never closed");
        assert_eq!(device.peer().ok("ls").is_empty(), options.is_empty());
    }
}

#[test]
#[ignore = "needs FUSE"]
fn a_change_is_committed_soon_without_an_fsync() {
    let device = Device::new();
    let mount = device.mount("--drip-time 20ms");
    device.write("mnt/file", "text");
    // Another device's commands do not make the mount commit.
    wait_until(|| device.peer().run("cat file").out == "text");
    mount.unmount();
}

#[test]
#[ignore = "needs FUSE"]
fn a_full_journal_holds_up_writers_and_neither_readers_nor_the_end() {
    let device = Device::with("--capacity 64MiB");
    let mount = device.mount("--drip-time 1d --journal-limit 2MiB");
    device.write("source", noise(0, 20 << 20));
    let mut copy = device.prepare("cp");
    copy.args(["source", "mnt/large"]);
    let mut copy = crate::rig::Running::of(copy);
    wait_until(|| device.status("pending_bytes") >= 2 << 20);
    assert_eq!(device.sh("mkdir mnt/other; ls mnt"), "large\nother\n");
    assert!(!copy.has_ended() && device.status("pending_bytes") < 10 << 20);
    let said = mount.end(Signal::TERM).exits(0, "is pending");
    if copy.wait().code == Some(0) {
        device.assert_holds("large", noise(0, 20 << 20));
    }
    assert!(said.err.contains("the journal is full"));
    device.ok("check");
}

#[test]
#[ignore = "needs FUSE"]
fn changes_wait_in_the_journal_while_the_folder_is_gone() {
    let device = Device::with("--capacity 64MiB --slot-size 512KiB");
    device.put("first", "first");
    let mount = device.mount("--drip-time 200ms");
    device.sh("cat mnt/first; mv vault away");
    wait_until(|| device.run("--vault away status").out.contains("cannot publish"));
    // More than the mount holds back, so that the journal is asked to take it.
    let second = noise(0, 33 << 20);
    device.write("mnt/second", &second);
    device.sh("sync mnt/second; mv away vault; echo third >mnt/third; sync mnt/third");
    let told = mount.unmount().err;
    assert!(told.contains("folder is gone") && !told.contains("rolled back"), "{told}");
    device.ok("drip --catch-up");
    let peer = device.peer();
    peer.ok("get second back");
    assert!(fs::read(peer.path("back")).unwrap() == second);
}

#[test]
#[ignore = "needs FUSE"]
fn a_repair_keeps_a_log_that_it_cannot_read_for_now_and_does_not_publish_it() {
    let device = Device::new();
    let mount = device.mount("--drip-time 1h");
    device.sh("echo promised >mnt/file; sync mnt/file");
    mount.end(Signal::KILL);
    let log = device.files("home").into_keys().find(|it| it.ends_with("mount-log")).unwrap();
    device.sh(&format!("mv home/{log} log; ln -s mount-log home/{log}"));
    device.fails("check --repair --accept-loss", 1, "mount-log");
    device.sh(&format!("test -L home/{log} && mv -T log home/{log}"));
    device.fails("check --repair --accept-loss", 0, "is pending");
    assert_eq!(device.slots().len(), 0);
    device.assert_holds("file", "promised\n");
}
