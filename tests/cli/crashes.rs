//! Real processes that are killed, stopped or suspended.

use std::time::{Duration, Instant};

use caligo_testkit::{dice, noise};
use rand::RngExt;
use rustix::process::Signal;

use crate::rig::{Device, below, wait_until};

fn journal_bytes(device: &Device) -> u64 {
    below(&device.path("home/state"))
        .iter()
        .flat_map(|path| path.metadata())
        .map(|it| it.len())
        .sum()
}

#[test]
fn kill_9_at_any_moment_of_a_put_leaves_the_old_tree_or_the_new() {
    let (device, mut dice) = (Device::with("--capacity 32MiB --slot-size 256KiB"), dice(0));
    let stock = |version: u64| {
        (0..3).for_each(|file| {
            device.write(format!("tree/{file}"), noise(version * 3 + file, 2 << 20))
        });
        device.files("tree")
    };
    let (mut stored, start) = (stock(0), Instant::now());
    device.ok("put tree");
    let (length, mut kills) = (start.elapsed(), 0);
    for version in 1..=30 {
        let next = stock(version);
        let put = device.start("put tree");
        std::thread::sleep(length.mul_f64(dice.random_range(0.0..1.5)));
        let code = put.end(Signal::KILL).code;
        assert!(matches!(code, None | Some(0)));
        kills += u32::from(code.is_none());
        device.ok("get tree out --force");
        let found = device.files("out");
        assert!(found == next || (found == stored && code.is_none()), "version {version}");
        stored = found;
    }
    device.ok("put tree");
    let elsewhere = device.peer();
    elsewhere.ok("check");
    elsewhere.ok("get tree out");
    assert!(elsewhere.files("out") == device.files("tree") && kills > 0);
    assert!(device.status("used_bytes") < 7 << 20 && device.status("unfinished_bytes") == 0);
}

#[test]
fn kill_9_of_a_drip_loses_nothing_that_was_queued() {
    let (device, mut dice) = (Device::new(), dice(0));
    for number in 0..15 {
        let drip = device.start("drip --drip-time 1ms");
        wait_until(|| device.json("status")["is_dripping"] == true);
        device.put(&format!("f{number}"), noise(number, 150_000));
        std::thread::sleep(Duration::from_millis(dice.random_range(0..20)));
        drip.end(Signal::KILL);
    }
    device.ok("drip --until-drained --drip-time 1ms");
    let elsewhere = device.peer();
    elsewhere.ok("check");
    (0..15)
        .for_each(|number| elsewhere.assert_holds(&format!("f{number}"), noise(number, 150_000)));
}

#[test]
fn a_long_put_goes_on_after_an_interruption() {
    for (signal, drops_file) in [(Signal::KILL, false), (Signal::INT, false), (Signal::INT, true)] {
        let device = Device::with("--capacity 256MiB");
        device.write("tree/a/stray", "stray");
        device.write("tree/large", noise(0, 200 << 20));
        // A drip that never ticks holds the put at a known point: where the journal is full.
        let drip = device.start("drip --drip-time 1d --journal-limit 150MiB");
        wait_until(|| device.json("status")["is_dripping"] == true);
        let put = device.start("put tree");
        wait_until(|| journal_bytes(&device) >= 150 << 20);
        assert_ne!(put.end(signal).code, Some(0));
        drip.end(Signal::TERM).exits(0, "is pending");
        assert_eq!(device.ok("ls"), "");
        assert!(device.status("unfinished_bytes") >= 64 << 20);
        if drops_file {
            device.remove("tree/a");
        }
        device.run("put tree").exits(0, if drops_file { "starts over" } else { "going on from" });
        assert_eq!(device.ok("ls -R").contains("stray"), !drops_file);
        device.assert_holds("tree/large", noise(0, 200 << 20));
    }
}

#[test]
fn a_writer_that_slept_through_a_takeover_overwrites_nothing() {
    let a = Device::new();
    a.put("file", "from a");
    let drip = a.start("drip --drip-time 200ms");
    let epoch = a.status("epoch");
    wait_until(|| a.status("epoch") > epoch);
    drip.signal(Signal::STOP);
    let b = a.peer();
    b.ok("takeover --drop-unfinished");
    b.put("file", "from b");
    a.set_folder(&b.folder());
    drip.end(Signal::CONT).exits(3, "takeover");
    assert!(a.folder() == b.folder());
    a.assert_holds("file", "from b");
}
