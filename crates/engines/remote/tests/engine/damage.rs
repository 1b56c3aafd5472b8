//! Objects that are altered or lost: what fails, what can still be read, and what a repair does.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use caligo_records::{Records, Upkeep};
use caligo_report::ErrorKind;
use caligo_store::{Event, MemoryStore, RecordingStore, numbered};
use caligo_testkit::records_suite::id;

use crate::rig::{Hooked, Moment, SMALL, Vault, assert_filled, device, fill, value, values};
use crate::trace::probe;

const STORED: u64 = 300;

fn filled() -> Vault {
    let vault = Vault::small();
    fill(&vault.open(&device()), 0..STORED);
    vault
}

fn flip(vault: &Vault, name: &str, at: impl Fn(usize) -> usize) {
    let mut bytes = vault.bytes(name);
    let at = at(bytes.len());
    bytes[at] ^= 1;
    vault.store.put(name, &bytes).unwrap();
}

/// How many records are unreadable. None may be wrong, or seem absent.
fn unreadable(copy: &dyn Records) -> usize {
    let is_lost = |number: &u64| match values(copy, *number..*number + 1) {
        Ok(found) => {
            assert_eq!(found, [Some(value(*number))]);
            false
        }
        Err(error) => error.kind() == ErrorKind::Damaged,
    };
    (0..STORED).filter(is_lost).count()
}

#[test]
fn damage_to_any_object_of_a_level_is_found_and_mended_and_costs_only_its_records() {
    let start = filled();
    let names = start.names("level");
    assert!(names.iter().any(|name| name.contains("scattered")));
    for name in names.iter().filter(|name| name.ends_with("-0") && !name.contains("scattered")) {
        for is_deleted in [false, true] {
            let vault = start.fork();
            match is_deleted {
                true => vault.store.delete(name).unwrap(),
                false => flip(&vault, name, |len| len - 1),
            }
            let engine = vault.unopened(&device());
            let survey = engine.survey(u64::MAX).unwrap();
            let problems: Vec<_> =
                survey.findings.iter().map(|it| it.problem.to_string()).collect();
            // An unfinished level is not expected to have any object yet.
            assert!(
                problems.iter().all(|it| it.starts_with(name)) && problems.len() <= 1,
                "{problems:?}"
            );
            assert!(is_deleted || problems.len() == 1, "{name}");
            let lost = unreadable(&*survey.copy.unwrap());
            assert!(lost <= if name.contains("part") { 64 } else { 0 }, "{name}");

            engine.restore_copies().unwrap();
            assert!(name.contains("part") || engine.check().unwrap().is_empty(), "{name}");
            engine.write_off_damage().unwrap();
            assert_eq!(engine.check().unwrap(), [], "{name}");
            if problems.is_empty() {
                continue;
            }
            let found = values(&engine, 0..STORED).unwrap();
            // A merge may have copied the records before they were damaged.
            assert!(found.iter().filter(|it| it.is_none()).count() <= lost, "{name}");
            assert!((0..).zip(found).all(|(number, it)| it.is_none_or(|it| it == value(number))));
            engine.delete(&(0..STORED).map(id).collect::<Vec<_>>()).unwrap();
            assert_eq!(engine.usage().unwrap().used, 0, "{name}");
        }
    }
}

#[test]
fn an_access_fails_on_any_slot_that_it_reads_and_goes_on_once_that_is_restored() {
    let start = filled();
    let store = Arc::new(RecordingStore::new(MemoryStore::default()));
    let rehearsal = start.through(store.clone());
    rehearsal.become_like(&start);
    assert_filled(&rehearsal.open(&device()), 0..1);
    let events: Vec<_> = store.take_events().into_iter().map(|(_, event)| event).collect();
    let slots: Vec<_> = events.iter().filter(|event| probe(event).is_some()).collect();
    assert!(slots.len() >= 3, "one holds the record, and the others dummies");
    for slot in slots {
        let Event::Read(name, range) = slot else { unreachable!() };
        let vault = start.fork();
        flip(&vault, name, |_| range.end as usize - 1);
        let engine = vault.open(&device());
        assert_eq!(values(&engine, 0..1).unwrap_err().kind(), ErrorKind::Damaged);
        vault.store.put(name, &start.bytes(name)).unwrap();
        assert_filled(&engine, 0..4);
    }
}

#[test]
fn a_merge_never_passes_damage_on() {
    let vault = filled();
    let name = vault.names("level/bottom").into_iter().rfind(|it| it.contains("part")).unwrap();
    flip(&vault, &name, |len| len / 2);
    let (damaged, engine) = (vault.bytes(&name), vault.open(&device()));
    let failures = (0..300).filter_map(|_| engine.cover().err());
    assert!(
        failures.inspect(|error| assert_eq!(error.kind(), ErrorKind::Damaged)).take(3).count() == 3
    );
    assert_eq!(vault.bytes(&name), damaged);
}

#[test]
fn a_damaged_log_can_be_read_up_to_the_damage_and_mended_by_a_device_that_had_read_it() {
    for log in ["query", "result"] {
        let (vault, warm) = (Vault::small(), device());
        let engine = vault.open(&warm);
        fill(&engine, 0..STORED);
        (STORED..STORED + 2).for_each(|number| fill(&engine, number..number + 1));
        drop(engine);
        flip(&vault, vault.names(log).iter().nth_back(1).unwrap(), |len| len - 1);
        assert_eq!(vault.try_open(&device()).err().unwrap().kind(), ErrorKind::Damaged);
        let survey = vault.unopened(&device()).survey(u64::MAX).unwrap();
        assert_eq!((survey.findings.len(), unreadable(&*survey.copy.unwrap())), (1, 0));
        assert_eq!(vault.unopened(&device()).write_off_damage().unwrap(), [""; 0]);
        assert_eq!(vault.unopened(&warm).restore_copies().unwrap().len(), 1);
        assert_filled(&vault.open(&device()), 0..STORED + 2);
    }
}

#[test]
fn a_damaged_checkpoint_costs_nothing() {
    let vault = Vault::on(Arc::new(MemoryStore::default()), SMALL);
    fill(&vault.open(&device()), 0..STORED + 4);
    flip(&vault, vault.names("checkpoint").last().unwrap(), |len| len / 2);
    let engine = vault.open(&device());
    assert_eq!(engine.check().unwrap().len(), 1);
    engine.restore_copies().unwrap();
    assert_eq!(engine.check().unwrap(), []);
    assert_filled(&engine, 0..STORED);
}

#[test]
fn a_repair_gives_nothing_up_unasked_even_if_the_damage_grows_under_it() {
    let vault = filled();
    let part = vault.names("level/bottom").into_iter().find(|it| it.ends_with("part-0")).unwrap();
    vault.store.delete(&part.replace("part", "manifest")).unwrap();
    let (whole, reads, store, name) =
        (vault.bytes(&part), AtomicU32::new(0), vault.clone(), part.clone());
    let cut = whole[..whole.len() / 2].to_vec();
    let cuts_it_after_the_survey = Hooked::around(&vault, move |moment, read| {
        let is_second =
            moment == Moment::BeforeRead && read == name && reads.fetch_add(1, Relaxed) == 1;
        if is_second { store.store.put(&name, &cut) } else { Ok(()) }
    });
    assert_eq!(cuts_it_after_the_survey.unopened(&device()).restore_copies().unwrap(), [""; 0]);
    assert_eq!(vault.bytes(&part), whole[..whole.len() / 2]);
}

#[test]
fn giving_up_deleted_records_leaves_the_count_of_room_right() {
    let vault = filled();
    let (engine, ids) = (vault.open(&device()), (0..64).map(id).collect::<Vec<_>>());
    engine.delete(&ids).unwrap();
    let used = engine.usage().unwrap().used;
    let is_young = |name: &String| name.contains("part") && name.starts_with("level/16/");
    let doomed = vault.names("level").into_iter().filter(is_young).collect::<Vec<_>>();
    assert!(!doomed.is_empty());
    doomed.iter().for_each(|name| vault.store.delete(name).unwrap());
    engine.write_off_damage().unwrap();
    engine.delete(&ids).unwrap();
    assert_eq!(engine.usage().unwrap().used, used);
}

#[test]
fn a_level_that_no_finished_entry_has_read_need_not_be_whole() {
    let vault = Vault::small();
    fill(&vault.open(&device()), 0..40);
    let is_due = |name: &str| name.starts_with("level/32/32-") || name == numbered("result", 6);
    let dying = Hooked::around(&vault, move |moment, name| match moment {
        Moment::BeforeWrite if is_due(name) => Err(std::io::Error::other("killed")),
        _ => Ok(()),
    });
    (0..2).for_each(|_| drop(dying.open(&device()).get(&(0..8).map(id).collect::<Vec<_>>())));
    assert_eq!(vault.unopened(&device()).check().unwrap(), []);
}
