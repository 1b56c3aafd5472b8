//! The steady rate, and commands that go through it.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use caligo::{Options, Progress, PutOptions, Stage};
use caligo_testkit::noise;
use rustix::process::Signal;

use crate::rig::{Device, Running, run, wait_until};

fn dripping(device: &Device, options: &str) -> Running {
    let drip = device.start(&format!("drip {options}"));
    wait_until(|| device.json("status")["is_dripping"] == true);
    drip
}

#[test]
fn queued_changes_touch_nothing_until_a_drip_publishes_them() {
    let device = Device::new();
    device.write("file", noise(0, 500_000));
    device.run("put file --queue").exits(0, "is pending");
    device.ok("mv file moved --queue");
    assert!(device.slots().is_empty() && device.status("pending_bytes") > 500_000);
    device.assert_holds("moved", noise(0, 500_000));

    assert_eq!(device.json("drip --epochs 2 --drip-time 1ms")["epochs"], 2);
    assert_eq!((device.slots().len(), device.peer().ok("ls")), (4, String::new()));
    assert_eq!(device.json("drip --until-drained --drip-time 1ms")["pending_bytes"], 0);
    device.peer().assert_holds("moved", noise(0, 500_000));
}

#[test]
fn commands_beside_a_drip_never_burst_unless_asked_to_catch_up() {
    let device = Device::new();
    let drip = dripping(&device, "--drip-time 1d");
    let start = |number: u64| {
        device.write(format!("f{number}"), noise(number, 200_000));
        device.start(&format!("put f{number}"))
    };
    let puts: Vec<_> = (0..8).map(start).collect();
    puts.into_iter().for_each(|put| drop(put.wait().exits(0, "is pending")));
    for line in ["mkdir d", "mv f0 d", "snapshot create", "rm f1", "grow 8MiB", "takeover", "check"]
    {
        device.ok(line);
    }
    device.fails("check --repair", 5, "stop it");
    device.fails("drip", 5, "already");
    assert_eq!(device.slots().len(), 0);

    assert_eq!(device.json("drip --catch-up")["pending_bytes"], 0);
    drip.end(Signal::INT).exits(0, "0 epochs");
    let elsewhere = device.peer();
    assert_eq!(elsewhere.ok("ls"), "d\nf2\nf3\nf4\nf5\nf6\nf7\n");
    assert_eq!(elsewhere.status("capacity_bytes"), 8 << 20);
    elsewhere.ok("check");
}

#[test]
fn a_put_outlasts_a_command_that_frees_the_tree_which_it_is_reading() {
    /// Runs its command once, in the middle of the scan.
    struct Interloper(AtomicBool, Mutex<Option<Command>>);

    impl Progress for Interloper {
        fn begin(&self, stage: Stage, _: Option<u64>) {
            self.0.store(stage == Stage::Scanning, Relaxed);
        }

        fn should_stop(&self) -> bool {
            if let Some(mut command) = self.1.lock().unwrap().take_if(|_| self.0.load(Relaxed)) {
                run(&mut command).exits(0, "");
            }
            false
        }
    }

    let device = Device::new();
    (0..1000).for_each(|number| device.write(format!("docs/{number}"), ""));
    let drip = dripping(&device, "--drip-time 1d");
    device.ok("put docs");
    device.write("docs/new", "new");
    let interloper = Interloper(false.into(), Some(device.command("rm -r docs")).into());
    let options = Options::new().home(device.path("home")).progress(Arc::new(interloper));
    let vault = options.open(device.path("vault"), device.secret.as_ref().unwrap()).unwrap();
    assert_eq!(vault.put(&[device.path("docs")], &PutOptions::default()).unwrap().added, 1002);
    drip.end(Signal::TERM).exits(0, "");
    device.ok("check");
}

#[test]
fn a_busy_drip_writes_just_what_an_idle_one_does() {
    for (files, len) in [(0, 0), (1, 400_000), (10, 100)] {
        let device = Device::with("--slots 30000 --slot-size 16KiB --drip-rate 3");
        let drip = dripping(&device, "--drip-time 20ms");
        (0..files).for_each(|version| device.put("file", noise(version, len)));
        wait_until(|| device.status("pending_bytes") == 0);
        let said = drip.end(Signal::TERM).exits(0, "Published").out;
        let epochs: usize = said.split(' ').nth(1).unwrap().parse().unwrap();
        let folder = device.folder();
        assert_eq!(folder.values().filter(|bytes| bytes.len() == 16 << 10).count(), 3 * epochs);
        assert_eq!(folder.len(), 3 * epochs + 2);
    }
}

#[test]
fn a_slots_file_is_created_before_any_work_goes_into_it() {
    use std::os::unix::fs::MetadataExt;
    let device = Device::new();
    device.ok("drip --epochs 1 --drip-time 1ms");
    let is_blank = |path: &std::path::PathBuf| path.to_string_lossy().contains("/blank-");
    let blanks = crate::rig::below(&device.path("home")).into_iter().filter(is_blank);
    let blanks: Vec<_> = blanks.map(|path| std::fs::File::open(path).unwrap()).collect();
    device.ok("drip --epochs 1 --drip-time 1ms");
    let slots: Vec<_> = device
        .slots()
        .iter()
        .map(|name| device.path("vault").join(name).metadata().unwrap().ino())
        .collect();
    assert_eq!(
        blanks.iter().filter(|file| slots.contains(&file.metadata().unwrap().ino())).count(),
        2
    );
}

#[test]
fn a_full_journal_makes_writers_wait_for_the_drip() {
    let device = Device::with("--capacity 32MiB");
    device.write("large", noise(0, 12 << 20));
    device.fails("put large --queue --journal-limit 2MiB", 1, "--journal-limit");
    let drip = dripping(&device, "--drip-time 100ms --journal-limit 2MiB");
    device.ok("put large");
    drip.end(Signal::TERM).exits(0, "the journal is full");
    device.ok("drip --catch-up");
    device.peer().assert_holds("large", noise(0, 12 << 20));
}

#[test]
fn a_home_with_a_very_long_path_still_takes_guests() {
    let device = Device::new();
    let deep = device.path("h".repeat(200));
    std::fs::rename(device.path("home"), &deep).unwrap();
    let command = |line| {
        let mut command = device.command(line);
        command.env("CALIGO_HOME", &deep);
        command
    };
    let drip = Running::of(command("drip --drip-time 1d"));
    wait_until(|| !run(&mut command("status")).out.contains("not running"));
    run(&mut command("mkdir d")).exits(0, "is pending");
    drip.end(Signal::TERM).exits(0, "");
}

fn stages_an_epoch(device: &Device) {
    wait_until(|| {
        device.files("home").keys().any(|name| name.contains("/staged/"))
            && device.ok("check").contains("No problems")
    });
}

#[test]
fn a_drip_waits_for_a_folder_that_has_gone_and_writes_nothing_in_its_place() {
    let device = Device::new();
    device.put("first", "first");
    let drip = dripping(&device, "--drip-time 200ms");
    std::fs::rename(device.path("vault"), device.path("away")).unwrap();
    wait_until(|| device.run("--vault away status").out.contains("cannot publish"));
    assert!(!device.path("vault").exists());
    std::fs::rename(device.path("away"), device.path("vault")).unwrap();
    device.put("second", "second");
    wait_until(|| device.status("pending_bytes") == 0);
    drip.end(Signal::TERM).exits(0, "keeps trying");
    device.peer().ok("check");
}

#[test]
fn a_provider_that_stalls_the_drip_until_it_is_ended_does_not_get_a_burst() {
    for signal in [Signal::TERM, Signal::KILL] {
        let device = Device::new();
        device.put("first", "first");
        let drip = dripping(&device, "--drip-time 200ms");
        std::fs::rename(device.path("vault"), device.path("away")).unwrap();
        wait_until(|| device.run("--vault away status").out.contains("cannot publish"));
        drip.end(signal);
        std::fs::rename(device.path("away"), device.path("vault")).unwrap();
        let before = device.folder();
        device.run("mkdir second").exits(0, "the last drip ended with an error");
        assert!(device.folder() == before);
    }
}

#[test]
fn a_provider_that_stops_the_drip_does_not_get_a_burst() {
    let noise = noise(0, 64 << 10);
    for (limit, content) in [("", Some(&noise[..])), ("--epochs 1000", Some(&noise)), ("", None)] {
        let device = Device::new();
        device.put("first", "first");
        let (slot, good) = (&device.slots()[0], device.folder());
        device.set_file(slot, content);
        device.fails(format!("drip --drip-time 1ms {limit}").trim(), 4, "");
        device.set_file(slot, Some(&good[slot]));
        // As a service manager would restart it.
        dripping(&device, "--drip-time 1d").end(Signal::TERM).exits(0, "");
        device.ok("drip --until-drained --drip-time 1d --epochs 0");
        let before = device.folder();
        device.run("mkdir second").exits(0, "the last drip ended with an error");
        assert!(device.folder() == before);
        device.ok("drip --catch-up");
        assert_eq!(device.json("mkdir third")["pending_bytes"], 0);
    }
}

#[test]
fn an_epoch_that_waits_for_its_tick_does_not_hide_a_rollback() {
    let device = Device::with("--slots 8 --slot-size 128KiB --drip-rate 4");
    device.put("file", "old");
    device.ok("drip --epochs 2 --drip-time 1ms");
    let old = device.folder();
    (0..4).for_each(|version| device.put("file", version.to_string()));
    let drip = dripping(&device, "--drip-time 25s");
    stages_an_epoch(&device);
    drip.end(Signal::TERM).exits(0, "");
    device.set_folder(&old);
    device.fails("check --repair", 4, "the vault was rolled back");
    assert!(device.folder() == old);
    device.ok("check --accept-rollback");
    device.assert_holds("file", "old");
}
