//! Space: growing, filling up, and cleaning up.

use std::sync::Arc;

use caligo_records::{Records, Upkeep};
use caligo_remote::{Estimate, Settings};
use caligo_report::ErrorKind;
use caligo_store::{Event, MemoryStore, RecordingStore};
use caligo_testkit::records_suite::{id, record};

use crate::rig::{SMALL, Vault, assert_filled, device, fill, values};

#[test]
fn a_grown_vault_takes_more_at_once_on_every_device() {
    let vault = Vault::on(Arc::new(MemoryStore::default()), Settings { blocks: 16, ..SMALL });
    let [one, other] = [device(), device()].map(|device| vault.open(&device));
    fill(&one, 0..24);
    assert_eq!(one.put(vec![record(24, "")]).unwrap_err().kind(), ErrorKind::Full);
    other.grow(1500 * 4096).unwrap();
    other.grow(20 * 4096).unwrap();
    fill(&one, 24..1500);
    assert_eq!(one.limits().capacity, 1500 * 4096);
    assert_filled(&vault.open(&device()), 0..1500);
    assert_eq!(one.grow(u64::MAX).unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_full_vault_refuses_a_long_put_whole_and_still_overwrites() {
    let engine = Vault::small().open(&device());
    fill(&engine, 0..320);
    let too_many = (310..340).map(|number| record(number, "new")).collect();
    assert_eq!(engine.put(too_many).unwrap_err().kind(), ErrorKind::Full);
    assert_filled(&engine, 310..320);
    assert_eq!(values(&engine, 320..340).unwrap(), vec![None; 20]);
    fill(&engine, 0..330);
    assert_eq!(engine.usage().unwrap().free, 0);
    let version = engine.get(&[id(0)]).unwrap()[0].as_ref().map(|it| it.version);
    assert_ne!(engine.swap(id(0), version, vec![]).unwrap(), caligo_records::Swap::Lost);
}

#[test]
fn traffic_and_space_stay_as_estimated_for_many_cycles() {
    let store = Arc::new(RecordingStore::new(MemoryStore::default()));
    let (vault, estimate) = (Vault::on(store.clone(), SMALL), Estimate::of(&SMALL, SMALL.blocks));
    let engine = vault.open(&device());
    (0..4).for_each(|_| fill(&engine, 0..256));
    store.take_events();
    let (mut sent, mut most_stored, mut most_objects) = (0, 0, 0);
    for start in (0..1024).step_by(8) {
        fill(&engine, start % 256..start % 256 + 8);
        let events = store.take_events().into_iter();
        sent += events
            .map(|(_, it)| {
                if let Event::Put(name, bytes) = it {
                    bytes.len() * usize::from(!name.starts_with("checkpoint"))
                } else {
                    0
                }
            })
            .sum::<usize>();
        let blobs = vault.store.list("").unwrap();
        most_stored = most_stored.max(blobs.iter().map(|blob| blob.len).sum());
        most_objects = most_objects.max(blobs.len());
    }
    let upload = sent as f64 / (1024.0 * 4096.0);
    assert!((upload / estimate.upload - 1.0).abs() < 0.03, "{upload} against {estimate:?}");
    assert!(
        (0.8..=1.0).contains(&(most_stored as f64 / estimate.stored_bytes as f64)),
        "{most_stored} against {estimate:?}"
    );
    assert!(most_objects < 200, "{most_objects}");
}
