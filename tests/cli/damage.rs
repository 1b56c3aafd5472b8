//! A folder that was tampered with gives right data or a clear error.

use caligo_testkit::{dice, noise};
use rand::RngExt;

use crate::rig::{Device, Folder, PASSPHRASE};

fn stock(device: &Device, version: u64) -> Folder {
    for number in 0..12 {
        device
            .write(format!("tree/{number}"), noise(version * 100 + number, number as usize * 1500));
    }
    device.ok("put tree");
    device.files("tree")
}

/// Says whether all of it could be read.
#[track_caller]
fn assert_right_or_refused(device: &Device, versions: &[&Folder], flags: &str, case: &str) -> bool {
    device.remove("out");
    let (outcome, found) = (device.run(&format!("get tree out {flags}")), device.files("out"));
    if outcome.code == Some(0) {
        assert!(versions.contains(&&found), "{case}: wrong data");
    } else {
        assert!(matches!(outcome.code, Some(4 | 5)), "{case}: {:?} {}", outcome.code, outcome.err);
        let is_part_of =
            |version: &&Folder| found.iter().all(|(name, it)| version.get(name) == Some(it));
        assert!(versions.iter().any(is_part_of), "{case}: a wrong or partial file");
    }
    outcome.code == Some(0)
}

#[test]
fn flipping_truncating_swapping_deleting_or_rolling_back_any_file_is_caught() {
    let mut writer = Device::with("--slots 10 --slot-size 64KiB --drip-rate 3");
    writer.secret = Some(PASSPHRASE.into());
    let old = stock(&writer, 1);
    writer.ok("drip --epochs 4 --drip-time 1ms");
    let stale = writer.folder();
    let new = stock(&writer, 2);
    let (good, reader) = (writer.folder(), writer.peer());
    reader.ok("check");
    let (names, mut dice, mut refusals) = (Vec::from_iter(good.keys()), dice(0), 0);
    for (index, name) in names.iter().enumerate() {
        let (bytes, other) = (&good[*name], names[(index + 1) % names.len()]);
        let flipped = |at: usize| {
            bytes.iter().enumerate().map(|(place, byte)| byte ^ u8::from(place == at)).collect()
        };
        let cases: [(_, Option<Vec<u8>>); 8] = [
            ("flipped early", Some(flipped(dice.random_range(0..150)))),
            ("flipped anywhere", Some(flipped(dice.random_range(0..bytes.len())))),
            ("flipped last", Some(flipped(bytes.len() - 1))),
            ("truncated", Some(bytes[..dice.random_range(0..bytes.len())].into())),
            ("extended", Some([bytes, &b"more"[..]].concat())),
            ("swapped", Some(good[other].clone())),
            ("deleted", None),
            ("rolled back", stale.get(*name).cloned()),
        ];
        for (how, tampered) in cases.into_iter().filter(|(_, it)| it.as_ref() != Some(bytes)) {
            let (case, mut folder) = (format!("{name} {how}"), good.clone());
            folder.remove(*name);
            folder.extend(tampered.map(|bytes| ((*name).clone(), bytes)));
            folder.extend((how == "swapped").then(|| (other.clone(), bytes.clone())));
            for device in [&writer, &reader] {
                device.set_folder(&folder);
                refusals += u32::from(!assert_right_or_refused(device, &[&new], "", &case));
                assert!(
                    matches!(device.run("check").code, Some(4 | 5)),
                    "{case}: check found nothing"
                );
            }
            // A device that has seen nothing may be shown an older state, but only a whole one.
            let newcomer = reader.peer();
            assert_right_or_refused(&newcomer, &[&old, &new], "", &case);
            assert_right_or_refused(&newcomer, &[&old, &new], "--salvage", &case);
        }
    }
    assert!(refusals > 10);
    writer.set_folder(&good);
    writer.ok("check");
}

fn damaged_paths(device: &Device) -> Vec<String> {
    let report: serde_json::Value =
        serde_json::from_str(&device.fails("check --json", 4, "").out).unwrap();
    let paths = report["problems"].as_array().unwrap().iter().filter_map(|it| it["path"].as_str());
    paths.map(|path| path.strip_prefix("/tree/").unwrap().into()).collect()
}

#[test]
fn a_corrupt_block_costs_only_its_files_which_can_be_removed() {
    let device = Device::new();
    let mut expected = stock(&device, 1);
    let (good, mut lost) = (device.folder(), Vec::new());
    for slot in device.slots() {
        device.set_folder(&good);
        let mut bytes = good[&slot].clone();
        bytes[20_000] ^= 1;
        device.set_file(&slot, Some(&bytes));
        lost = damaged_paths(&device);
        if !lost.is_empty() {
            break;
        }
    }
    // Small files share a block.
    assert!((1..expected.len()).contains(&lost.len()), "{lost:?}");
    device.fails("get tree out", 4, &format!("/tree/{}", lost[0]));
    expected.retain(|name, _| !lost.contains(name));
    assert!(device.files("out") == expected);
    for name in lost {
        device.ok(&format!("rm tree/{name}"));
    }
    device.ok("get tree rest");
    assert!(device.files("rest") == expected);
    device.ok("check --repair");
    device.ok("drip --epochs 130 --drip-time 1ms");
}

#[test]
fn a_slot_that_is_lost_for_good_costs_only_its_files_and_writing_goes_on() {
    let first = Device::with("--slots 32 --slot-size 32KiB");
    let (stored, mut losses) = (stock(&first, 1), 0);
    for slot in first.slots() {
        for keeps_cache in [true, false] {
            let device = first.peer();
            device.ok("takeover");
            device.set_file(&slot, None);
            if !keeps_cache {
                device.remove("home/cache");
            }
            let lost = damaged_paths(&device);
            let expected: Folder =
                stored.clone().into_iter().filter(|(name, _)| !lost.contains(name)).collect();
            device.fails("get tree saved --salvage", if lost.is_empty() { 0 } else { 4 }, "");
            assert!(lost.len() < 8 && device.files("saved") == expected, "{lost:?}");

            let repair = device.ok("check --repair --accept-loss");
            assert!(
                lost.iter().all(|name| repair.contains(&format!("lost: /tree/{name}\n"))),
                "{repair}"
            );
            device.put("later", "later");
            let elsewhere = device.peer();
            elsewhere.ok("check");
            elsewhere.ok("get tree out");
            assert!(elsewhere.files("out") == expected);
            losses += lost.len();
        }
    }
    assert!(losses > 0);
}

fn spoil(device: &Device, slots: &[String]) {
    let folder = device.folder();
    for slot in slots {
        let mut bytes = folder[slot].clone();
        bytes[50_000] ^= 1;
        device.set_file(slot, Some(&bytes));
    }
}

#[test]
fn a_copy_records_no_snapshot_that_it_cannot_read_and_keeps_its_sound_version() {
    let mut device = Device::new();
    device.secret = Some(PASSPHRASE.into());
    device.ok("--vault other init --capacity 4MiB --argon2-memory 8MiB");
    device.put("file", noise(1, 400_000));
    device.ok("snapshot create one");
    let earlier = device.slots();
    device.put("file", noise(2, 400_000));
    let later = Vec::from_iter(device.slots().into_iter().filter(|it| !earlier.contains(it)));
    device.ok("snapshot create two");
    let good = device.folder();
    spoil(&device, &later);
    device.fails("copy --to other", 4, "snapshot two");
    device.fails("--vault other ls --snapshot two", 1, "");
    device.ok("--vault other get file kept");
    assert!(std::fs::read(device.path("kept")).unwrap() == noise(1, 400_000));

    // Nor does a reader that has gone away hide the damage.
    for line in ["check", "get file out"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        crate::rig::run(device.command(line).stdout(writer)).exits(4, "");
    }
    device.set_folder(&good);
    device.ok("copy --to other --force");
    assert!(device.run("--vault other cat file --snapshot two").bytes == noise(2, 400_000));
}

#[test]
fn a_copy_keeps_the_only_sound_version_through_a_rename_and_an_old_snapshot() {
    for change in ["mv file renamed", "--vault other snapshot delete old"] {
        let mut device = Device::new();
        device.secret = Some(PASSPHRASE.into());
        device.ok("--vault other init --capacity 4MiB --argon2-memory 8MiB");
        device.put("early", "early");
        device.ok("snapshot create old");
        let earlier = device.slots();
        device.put("file", noise(1, 900_000));
        let later = Vec::from_iter(device.slots().into_iter().filter(|it| !earlier.contains(it)));
        device.ok("copy --to other");
        device.ok(change);
        // So that the tree is in later slots than the file.
        device.ok("mkdir last");
        spoil(&device, &later);
        device.fails("copy --to other --force", 4, "the copy is unfinished");
        assert!(device.run("--vault other cat file").bytes == noise(1, 900_000), "{change}");
    }
}

#[test]
fn a_copy_names_what_a_snapshot_has_lost() {
    let mut device = Device::new();
    device.secret = Some(PASSPHRASE.into());
    device.ok("--vault other init --capacity 4MiB --argon2-memory 8MiB");
    device.put("lost", noise(1, 900_000));
    let slots = device.slots();
    device.put("sound", "sound");
    device.ok("snapshot create old");
    spoil(&device, &slots);
    device.ok("check --repair --accept-loss");
    device.fails("copy --to other", 4, "snapshot old: /lost");
    assert_eq!(device.run("--vault other cat sound --snapshot old").bytes, b"sound");
    device.ok("copy --to other --force");
}

#[test]
fn a_repair_that_gives_up_a_file_does_not_empty_a_full_journal_in_a_burst() {
    let device = Device::with("--capacity 16MiB --slot-size 64KiB");
    device.put("lost", noise(1, 400_000));
    let slots = device.slots();
    device.write("file", noise(0, 2 << 20));
    device.ok("put file --queue");
    spoil(&device, &slots);
    device.fails("check --repair --accept-loss --journal-limit 1MiB", 1, "journal is full");
    assert!(device.status("pending_bytes") >= 2 << 20);
    device.fails("check --repair --accept-loss", 0, "is pending");
}

#[test]
fn a_repair_leaves_queued_changes_to_the_drip() {
    let device = Device::new();
    device.write("file", noise(0, 500_000));
    device.ok("put file --queue");
    device.remove("vault/spare");
    device.run("check --repair").exits(0, "is pending");
    assert_eq!(device.slots().len(), 0);
}

#[test]
fn a_spoilt_journal_costs_only_what_was_pending() {
    let device = Device::new();
    device.put("published", "published");
    device.ok("mkdir queued --queue");
    let (name, mut bytes) =
        device.files("home").into_iter().find(|(name, _)| name.contains("journal/v1-")).unwrap();
    *bytes.iter_mut().nth_back(20).unwrap() ^= 1;
    device.write(format!("home/{name}"), bytes);
    device.fails("check", 4, "--allow-old");
    device.ok("check --repair --accept-loss");
    device.put("later", "later");
    assert_eq!(device.peer().ok("ls"), "later\npublished\n");
}

#[test]
fn a_vault_whose_first_state_is_incomplete_does_not_look_empty() {
    let device = Device::new();
    device.put("file", noise(0, 500_000));
    device.set_file(&device.slots()[0], None);
    device.peer().fails("ls", 5, "still syncing");
}

#[test]
fn one_stale_slot_is_no_reason_to_go_back_with_it() {
    let device = Device::with("--slots 8 --slot-size 128KiB --drip-rate 8");
    device.put("old", "old");
    let (stale, slot) = (device.folder(), &device.slots()[0]);
    device.put("new", "new");
    device.set_file(slot, Some(&stale[slot]));
    device.fails("check --accept-rollback", 4, "check --repair");
    assert_eq!(device.ok("ls"), "new\nold\n");
}
