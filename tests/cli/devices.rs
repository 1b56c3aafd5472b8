//! Two devices, and a sync client with all its habits.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use caligo_testkit::{dice, noise};
use rand::seq::SliceRandom;

use crate::rig::Device;

#[test]
fn files_that_arrive_in_any_order_give_the_old_tree_or_the_new() {
    let a = Device::with("--capacity 64MiB");
    let (old, new) = (noise(0, 100_000), noise(1, 20 << 20));
    a.put("file", &old);
    let b = a.peer();
    b.assert_holds("file", &old);
    a.put("file", &new);
    let before = b.folder();
    let mut changed: Vec<_> =
        a.folder().into_iter().filter(|(name, it)| before.get(name) != Some(it)).collect();
    changed.shuffle(&mut dice(0));
    for (name, bytes) in changed {
        b.set_file(&name, Some(&bytes));
        let read = b.run("cat file").exits(0, "");
        assert!(read.bytes == old || read.bytes == new);
        assert!(read.err.is_empty() || read.err.contains("still syncing"), "{}", read.err);
    }
    b.assert_holds("file", &new);
}

#[test]
fn a_copier_that_compares_only_size_and_whole_seconds_converges() {
    let a = Device::with("--slots 8 --slot-size 64KiB");
    let (b, mut copied) = (a.peer(), HashMap::new());
    for number in 0..50 {
        a.put("file", number.to_string());
        for (name, bytes) in a.folder() {
            let seconds = a.path("vault").join(&name).metadata().unwrap().mtime();
            if copied.insert(name.clone(), (bytes.len(), seconds)) != Some((bytes.len(), seconds)) {
                b.set_file(&name, Some(&bytes));
            }
        }
    }
    b.assert_holds("file", "49");
}

#[test]
fn placeholders_are_not_downloaded_and_never_free_space() {
    let a = Device::new();
    a.put("file", noise(0, 1 << 20));
    let (whole, slots) = (a.folder(), a.slots());
    let (folder, stubbed) = slots[1].rsplit_once('/').unwrap();
    a.set_file(&slots[0], Some(b""));
    a.set_file(&slots[1], None);
    a.set_file(&format!("{folder}/.{stubbed}.icloud"), Some(b"stub"));
    let partial = a.folder();
    for device in [&a, &a.peer()] {
        assert_eq!(
            device.fails("check", 5, "not downloaded").out.matches("slot lane0").count().min(2),
            2
        );
    }
    a.fails("drip --epochs 200 --drip-time 1ms", 5, "not downloaded");
    a.fails("check --repair", 5, "not downloaded");
    let present = a.folder();
    assert!(
        present[&slots[0]].is_empty()
            && !present.contains_key(&slots[1])
            && partial.len() <= present.len()
    );

    a.set_file(&slots[0], Some(&whole[&slots[0]]));
    a.set_file(&slots[1], Some(&whole[&slots[1]]));
    a.put("later", "later");
    a.ok("check");
    a.peer().assert_holds("file", noise(0, 1 << 20));
}

#[test]
fn other_programs_files_are_left_alone() {
    let a = Device::without_vault();
    let junk = [
        ".DS_Store",
        "._x",
        "desktop.ini",
        ".stfolder/marker",
        ".stversions/0001",
        ".syncthing.x.tmp",
    ];
    let levels = ["", "header/", "spare/", "lane0/", "lane0/0000/"];
    let names: Vec<_> =
        levels.iter().flat_map(|level| junk.map(|name| format!("{level}{name}"))).collect();
    names.iter().for_each(|name| a.set_file(name, Some(b"junk")));
    a.write("file", "text");
    a.write("new", "new passphrase");
    for line in [
        "init --capacity 1MiB --argon2-memory 8MiB",
        "put file",
        "snapshot create",
        "grow 2MiB",
        "key add --new-passphrase-file new --argon2-memory 8MiB",
        "check --repair --accept-loss",
        "status",
        "get / out",
        "rm file",
    ] {
        assert_eq!(a.run(line).exits(0, "").err, "", "{line}");
    }
    a.ok("drip --epochs 70 --drip-time 1ms");
    a.peer().ok("takeover");
    let folder = a.folder();
    assert!(names.iter().all(|name| folder[name] == b"junk"));
}

#[test]
fn a_conflict_copy_is_found_by_content_and_kept() {
    let a = Device::with("--slots 8 --slot-size 128KiB --drip-rate 8");
    for suffix in [" (conflicted copy)", " 2", ".sync-conflict-1"] {
        a.put("file", "old");
        let stale = a.folder();
        a.put("file", noise(0, 300_000));
        let (slot, good) = (&a.slots()[0], a.folder());
        let copy = format!("{slot}{suffix}");
        a.set_file(&copy, Some(&good[slot]));
        a.set_file(slot, Some(&stale[slot]));
        a.fails("check", 4, &format!("a good copy is at {copy}"));
        a.run("check --repair").exits(0, "restored slot");
        a.assert_holds("file", noise(0, 300_000));
        assert!(a.folder()[&copy] == good[slot]);
    }
}

#[test]
fn only_one_device_writes_and_they_can_take_turns() {
    let a = Device::new();
    a.write("file", "from a");
    a.ok("put file --device-name laptop");
    let b = a.peer();
    b.write("file", "from b");
    for line in [
        "put file",
        "put file --queue",
        "rm file",
        "mkdir d",
        "snapshot create",
        "grow 1G",
        "drip --epochs 1",
    ] {
        b.fails(line, 3, "caligo takeover");
    }
    assert!(b.folder() == a.folder());

    for (from, to, text) in [(&a, &b, "from b"), (&b, &a, "from a again")] {
        to.set_folder(&from.folder());
        assert_eq!(to.run("takeover").exits(0, "writer now").err, "");
        to.put("file", text);
        from.set_folder(&to.folder());
        from.assert_holds("file", text);
        assert_eq!(from.run("check").exits(0, "").err, "");
        from.fails("mkdir d", 3, "caligo takeover");
    }
}

#[test]
fn a_restored_folder_is_a_rollback_that_can_be_read_or_accepted() {
    let a = Device::new();
    a.put("file", "last week");
    let (last_week, old_epoch) = (a.folder(), a.status("epoch"));
    a.put("file", "today");
    let (b, new_epoch) = (a.peer(), a.status("epoch"));
    b.assert_holds("file", "today");
    for device in [&a, &b] {
        device.set_folder(&last_week);
        let refusal = device.fails("cat file", 4, "--allow-old").err;
        assert!(
            [old_epoch, new_epoch].iter().all(|it| refusal.contains(&format!("epoch {it}"))),
            "{refusal}"
        );
        assert_eq!(device.ok("cat file --allow-old"), "last week");
        device.fails("status", 4, "rolled back");
    }
    a.fails("mkdir d", 4, "--accept-rollback");
    a.ok("check --accept-rollback");
    a.put("later", "later");
    b.set_folder(&a.folder());
    b.ok("check --accept-rollback");
    assert_eq!(b.ok("cat file later"), "last weeklater");
}

#[test]
fn a_reader_that_is_far_behind_says_so_and_catches_up() {
    let a = Device::with("--slots 64 --slot-size 16KiB --drip-rate 1");
    a.put("file", "old");
    let b = a.peer();
    b.assert_holds("file", "old");
    a.put("file", "new");
    a.ok("drip --epochs 1000 --drip-time 1ms");
    for (name, bytes) in a.folder().into_iter().take(20) {
        b.set_file(&name, Some(&bytes));
    }
    let status: serde_json::Value = serde_json::from_str(&b.run("status --json").out).unwrap();
    assert!(
        status["epochs_behind"].as_u64().unwrap() > 900
            && status["late_slots"].as_u64().unwrap() > 20,
        "{status}"
    );
    b.set_folder(&a.folder());
    assert_eq!(b.status("epochs_behind"), 0);
    b.assert_holds("file", "new");
}

#[test]
fn a_takeover_says_what_it_would_lose_and_the_old_writer_keeps_its_unpublished_work() {
    let a = Device::new();
    a.put("file", "published");
    let b = a.peer();
    a.write("large", noise(0, 1 << 20));
    a.ok("put large --queue");
    a.ok("drip --epochs 2 --drip-time 1ms");
    b.set_folder(&a.folder());
    b.fails("takeover", 5, "--drop-unfinished");
    b.run("takeover --drop-unfinished").exits(0, "given up");
    b.put("later", "later");
    assert_eq!(b.ok("ls"), "file\nlater\n");

    a.set_folder(&b.folder());
    a.fails("drip --epochs 1 --drip-time 1ms", 3, "takeover");
    assert!(a.folder() == b.folder());
    a.run("ls").exits(0, "--unpublished");
    a.ok("get large rescued --unpublished");
    assert!(fs::read(a.path("rescued")).unwrap() == noise(0, 1 << 20));
}

#[test]
fn a_bad_slot_does_not_blind_a_reader_to_a_rollback() {
    let a = Device::new();
    a.put("old", "old");
    let old = a.folder();
    a.put("new", "new");
    let (b, slots) = (a.peer(), a.slots());
    let unused =
        (0..).map(|number| format!("lane0/0000/{number:04}")).find(|it| !slots.contains(it));
    b.set_file(&unused.unwrap(), Some(b""));
    assert_eq!(b.ok("ls"), "new\nold\n");
    b.set_folder(&old);
    b.fails("ls", 4, "rolled back");
}

#[test]
fn both_devices_hear_of_a_takeover_from_a_stale_folder_and_the_lost_work_can_be_saved() {
    let a = Device::new();
    a.put("old", "old");
    let b = a.peer();
    a.put("large", noise(0, 500_000));
    b.ok("takeover");
    let mut merged = b.folder();
    for (name, bytes) in a.folder() {
        let is_conflict = merged.get(&name).is_some_and(|theirs| *theirs != bytes);
        merged.insert(if is_conflict { format!("{name} (conflicted copy)") } else { name }, bytes);
    }
    a.set_folder(&merged);
    b.set_folder(&merged);
    b.run("ls").exits(0, "arrived after this device took over");
    a.fails("ls", 4, "--unpublished");
    assert!(a.run("cat large --unpublished").bytes == noise(0, 500_000));
}
