use std::sync::Arc;

use caligo_crypto::{MasterKey, Stretching};
use caligo_report::ErrorKind;
use caligo_store::{FolderStore, MemoryStore, Store};
use caligo_sync::{Settings, Wishes};
use caligo_testkit::{FakeClock, Fault, SimDisk};

use super::*;

fn header(master: &MasterKey, number: u64, passphrase: &str) -> Header {
    let key = KeySlot::new(master, passphrase, Stretching::MIN, &Note::default()).unwrap();
    let mode = Mode::Sync(Settings::choose(&Wishes::default()).unwrap());
    Header { number, vault: vault_id(master), mode, keys: vec![key] }
}

fn opens(store: &dyn Store, passphrase: &str) -> bool {
    Copies::read(store).unwrap().unlock(passphrase).next().is_some()
}

#[test]
fn any_flip_or_cut_is_damage() {
    let master = MasterKey::generate();
    let bytes = header(&master, 1, "one").encode(&master);
    assert!(Unverified::decode(&bytes).unwrap().verify(&master).is_some());
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        assert_eq!(Unverified::decode(&flipped).err().unwrap().kind(), ErrorKind::Damaged);
        assert!(Unverified::decode(&bytes[..at]).is_err());
    }
}

#[test]
fn settings_that_were_changed_without_the_key_are_not_believed() {
    let (master, store) = (MasterKey::generate(), MemoryStore::default());
    let real = header(&master, 1, "one");
    Copies::append(&store, &real, &master).unwrap();
    let Mode::Sync(settings) = real.mode else { unreachable!() };
    let mode = Mode::Sync(Settings { drip_rate: 9, ..settings });
    let forged = Header { number: 2, mode, ..real.clone() };
    store.put("header/2", &forged.encode(&MasterKey::generate())).unwrap();
    assert!(opens(&store, "one"));
    assert_eq!(Copies::read(&store).unwrap().newest(&master), Some(&real));
}

#[test]
fn a_huge_cost_and_a_newer_format_are_refused_by_name() {
    let master = MasterKey::generate();
    let mut greedy = header(&master, 1, "one");
    greedy.keys[0].stretching.memory_kib = u32::MAX;
    let refusal = Unverified::decode(&greedy.encode(&master)).err().unwrap().to_string();
    assert!(refusal.contains("4 TiB") && refusal.contains("1 GiB"), "{refusal}");

    let mut newer = [&b"caligo\x02\0"[..], &[0; 32]].concat();
    newer.extend(checksum(&newer));
    assert_eq!(Unverified::decode(&newer).err().unwrap().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_label_shows_neither_its_text_nor_its_length() {
    let master = MasterKey::generate();
    let encoded = |label: &str| {
        let note = Note { label: label.into(), created: u64::MAX, is_key_file: false };
        let keys = vec![KeySlot::new(&master, "one", Stretching::MIN, &note).unwrap()];
        assert_eq!(keys[0].note(&master).label, label);
        Header { keys, ..header(&master, 1, "one") }.encode(&master)
    };
    let long = encoded(&"x".repeat(64));
    assert_eq!(long.len(), encoded("").len());
    assert!(!long.windows(8).any(|window| window == b"xxxxxxxx"));
}

#[test]
fn a_key_change_that_is_cut_at_any_step_leaves_the_old_key_or_the_new() {
    let master = MasterKey::generate();
    let (old, new) = (header(&master, 1, "old"), header(&master, 2, "new"));
    for fault in [Fault::PowerCut, Fault::DiskFull] {
        for step in 0.. {
            let disk = SimDisk::new(step);
            let store =
                FolderStore::new(Arc::new(disk.clone()), Arc::new(FakeClock::default()), "/vault");
            Copies::append(&store, &old, &master).unwrap();
            disk.fail_after(step, fault);
            let outcome = Copies::append(&store, &new, &master);
            let has_failed = disk.has_failed();
            disk.reboot();
            assert_ne!(opens(&store, "old"), opens(&store, "new"), "step {step}");
            assert!(outcome.is_err() || opens(&store, "new"), "step {step}");
            if !has_failed {
                assert_eq!(disk.files_below("/vault").len(), 2);
                break;
            }
        }
    }
}
