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
    assert!((1..5).contains(&lost.len()), "{lost:?}");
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
