//! Full vaults, and requests that are outside the stated limits.

use caligo_testkit::noise;

use crate::rig::Device;

#[test]
fn a_full_vault_refuses_before_it_writes_and_removing_makes_room() {
    let device = Device::new();
    (0..4).for_each(|number| device.put(&format!("f{number}"), noise(number, 1_030_000)));
    let (full, used) = (device.folder(), device.status("used_bytes"));
    assert!((4_120_000..=4 << 20).contains(&used), "{used}");
    device.write("more", noise(9, 1_030_000));
    device.fails("put more", 1, "caligo grow");
    device.fails("put more --dry-run", 1, "caligo grow");
    assert!(device.folder() == full);

    device.ok("rm f0");
    assert!(device.status("used_bytes") < used - 1_030_000);
    device.ok("put more");
    assert!(device.status("used_bytes").abs_diff(used) < 1000);
    device.fails("grow 1MiB", 2, "cannot shrink");
    device.ok("grow 6MiB");
    device.ok("put f0");
    let elsewhere = device.peer();
    elsewhere.ok("check");
    elsewhere.assert_holds("more", noise(9, 1_030_000));
}

#[test]
fn bad_settings_and_places_create_nothing() {
    let device = Device::without_vault();
    device.write("file", "text");
    for (options, words) in [
        ("--capacity 1KiB", "at least 256 KiB"),
        ("--capacity 900PiB", "must be from"),
        ("--capacity lots", "64KiB"),
        ("--slots 2", "from 8 to"),
        ("--slot-size 1G", "to 64 MiB"),
        ("--block-size 1", "from 4 KiB"),
        ("--drip-rate 0", "from 1 to"),
        ("--drip-time 0s", "a millisecond"),
        ("--argon2-memory 1TiB", "1GiB"),
        ("--argon2-passes 0", "1..=10"),
        ("--capacity 1G --slots 8 --slot-size 1M", "hold only"),
        ("--vault .", "would be synced"),
    ] {
        device.fails(&format!("init {options}"), 2, words);
    }
    device.fails("init --vault file", 1, "not a folder");
    let other = Device::without_vault();
    other.write("vault/mine", "mine");
    other.fails("init", 1, "a folder of its own");
    assert_eq!(crate::rig::below(&device.path("")), [device.path("file")]);
}

#[test]
fn paths_that_are_too_deep_are_refused_by_name() {
    let device = Device::new();
    device.ok(&format!("mkdir {}", "d/".repeat(256)));
    device.fails(&format!("mkdir {}", "d/".repeat(257)), 1, "at most 256");
    device.write(format!("deep/{}file", "d/".repeat(300)), "text");
    device.write("deep/shallow", "text");
    device.fails("put deep", 1, "at most 256");
    device.assert_holds("deep/shallow", "text");
    device.fails(&format!("snapshot create {}", "s".repeat(256)), 2, "255");
    device.ok("check");
}
