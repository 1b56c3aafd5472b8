//! A store that replays, drops, rolls back, forks and rejoins.

use caligo_records::{Records, Upkeep};
use caligo_remote::{Device, HistoryCode};
use caligo_report::{ErrorKind, Result};
use caligo_store::numbered;
use caligo_testkit::records_suite::{record, value_of};

use crate::rig::{Hooked, Moment, Vault, assert_filled, device, fill, values};

fn read_some(vault: &Vault, device: &Device) -> Result<()> {
    values(&vault.try_open(device)?, 0..4).map(drop)
}

fn failure(outcome: Result<()>) -> ErrorKind {
    outcome.unwrap_err().kind()
}

fn without_cache(device: &Device) -> Device {
    Device { cache_dir: format!("/{}", caligo_crypto::unique_name()).into(), ..device.clone() }
}

fn next_number(vault: &Vault) -> u64 {
    vault.names("query").last().unwrap()["query/".len()..].parse::<u64>().unwrap() + 1
}

#[test]
fn a_rollback_is_caught_by_a_running_client_and_by_the_next_until_it_is_accepted() {
    for lost in [1, 40, 300] {
        let (vault, device) = (Vault::small(), device());
        let engine = vault.open(&device);
        fill(&engine, 0..20);
        let backup = vault.fork();
        fill(&engine, 20..20 + lost);
        vault.become_like(&backup);
        assert_eq!(failure(engine.cover()), ErrorKind::RolledBack);
        drop(engine);
        assert_eq!(vault.names(""), backup.names(""), "the refused entry was left behind");
        let other_seat = Device { seat: 5, ..without_cache(&device) };
        for device in [&device, &other_seat] {
            assert_eq!(failure(read_some(&vault, device)), ErrorKind::RolledBack);
        }
        assert_eq!(
            vault.unopened(&device).check().unwrap()[0].problem.kind(),
            ErrorKind::RolledBack
        );
        assert_eq!(vault.unopened(&device).accept_rollback().unwrap().len(), 1);
        assert_filled(&vault.open(&device), 0..20);
    }
}

#[test]
fn a_fork_that_rejoins_is_caught_however_long_ago_it_began() {
    for since in [1, 30, 300] {
        let (vault, [ours, theirs]) = (Vault::small(), [device(), device()]);
        fill(&vault.open(&ours), 0..20);
        let fork = vault.fork();
        let running = vault.open(&ours);
        running.put(vec![record(0, "ours")]).unwrap();
        fill(&fork.open(&theirs), 0..since);
        vault.become_like(&fork);
        assert_eq!(failure(running.cover()), ErrorKind::RolledBack, "{since}");
        drop(running);
        assert_eq!(failure(read_some(&vault, &ours)), ErrorKind::RolledBack, "{since}");
        assert_eq!(
            failure(read_some(&vault, &without_cache(&ours))),
            ErrorKind::RolledBack,
            "{since}"
        );
    }
}

#[test]
fn a_device_that_was_away_for_long_raises_no_false_alarm() {
    let (vault, away) = (Vault::small(), device());
    fill(&vault.open(&away), 0..20);
    fill(&vault.open(&device()), 0..300);
    assert_filled(&vault.open(&away), 0..300);
}

#[test]
fn history_codes_show_a_fork_that_never_rejoins() {
    let vault = Vault::small();
    let ours = vault.open(&device());
    fill(&ours, 0..20);
    let (fork, common) = (vault.fork(), ours.status().unwrap().history);
    let theirs = fork.open(&device());
    ours.cover().unwrap();
    theirs.cover().unwrap();
    theirs.compare(&common).unwrap();
    assert_eq!(failure(theirs.compare(&ours.status().unwrap().history)), ErrorKind::RolledBack);

    let code = ours.status().unwrap().history;
    let honest = vault.open(&device());
    (0..400).for_each(|_| honest.cover().unwrap());
    let retyped: HistoryCode = code.to_string().to_uppercase().replace('-', " ").parse().unwrap();
    honest.compare(&retyped).unwrap();
    assert_eq!(failure(honest.compare(&common)), ErrorKind::NotFound);
    assert_eq!(failure(theirs.compare(&honest.status().unwrap().history)), ErrorKind::RolledBack);
}

#[test]
fn a_replayed_query_is_caught() {
    for age in [0, 300] {
        let vault = Vault::small();
        let engine = vault.open(&device());
        engine.put(vec![record(0, "old")]).unwrap();
        let old = vault.bytes(&numbered("query", 0));
        (0..age).for_each(|_| engine.cover().unwrap());
        vault.store.put(&numbered("query", next_number(&vault)), &old).unwrap();
        assert_eq!(failure(engine.cover()), ErrorKind::RolledBack, "{age}");
    }
}

#[test]
fn an_entry_from_another_fork_is_caught() {
    let vault = Vault::small();
    fill(&vault.open(&device()), 0..20);
    let (fork, split) = (vault.fork(), next_number(&vault));
    let theirs = fork.open(&device());
    (0..2).for_each(|_| theirs.cover().unwrap());
    vault.open(&device()).cover().unwrap();
    for logs in [&["query"][..], &["query", "result"]] {
        let spliced = vault.fork();
        for name in logs.iter().map(|log| numbered(log, split + 1)) {
            spliced.store.put(&name, &fork.bytes(&name)).unwrap();
        }
        let kind = failure(read_some(&spliced, &device()));
        assert!(matches!(kind, ErrorKind::RolledBack | ErrorKind::Damaged), "{logs:?}");
    }
}

#[test]
fn an_acknowledged_write_cannot_be_traded_for_another_clients_plain_read() {
    let (vault, writer) = (Vault::small(), device());
    fill(&vault.open(&writer), 0..20);
    let (before_result, source) = (vault.fork(), vault.clone());
    let copy = before_result.clone();
    let copies = move |moment, name: &str| {
        if moment == Moment::BeforeWrite && name.starts_with("result") {
            copy.become_like(&source);
        }
        Ok(())
    };
    Hooked::around(&vault, copies).open(&writer).put(vec![record(0, "new")]).unwrap();
    assert_ne!(value_of(&before_result.open(&device()), 0), Some("new".into()));
    for later in [0, 200] {
        fill(&before_result.open(&device()), 1..1 + later);
        assert_eq!(
            failure(read_some(&before_result, &without_cache(&writer))),
            ErrorKind::RolledBack
        );
    }
}

#[test]
fn a_dropped_entry_is_never_taken_for_the_end_or_written_again() {
    let start = Vault::small();
    let engine = start.open(&device());
    (0..5).for_each(|number| fill(&engine, number..number + 1));
    for log in ["query", "result"] {
        let vault = start.fork();
        vault.store.delete(&numbered(log, 2)).unwrap();
        let left = vault.names("");
        assert_eq!(failure(read_some(&vault, &device())), ErrorKind::Damaged);
        assert_eq!(vault.names(""), left);
    }
}

#[test]
fn an_object_of_an_earlier_level_does_not_pass_for_a_later_one() {
    let vault = Vault::small();
    let engine = vault.open(&device());
    let run_until = |end| {
        while engine.status().unwrap().positions < end {
            engine.cover().unwrap()
        }
    };
    fill(&engine, 0..320);
    run_until(600);
    let old = vault.bytes("level/bottom/512-part-0");
    run_until(710);
    assert_eq!(vault.bytes("level/bottom/640-part-0").len(), old.len());
    vault.store.put("level/bottom/640-part-0", &old).unwrap();
    assert_eq!(failure(values(&engine, 0..320).map(drop)), ErrorKind::Damaged);
}

#[test]
fn a_made_up_checkpoint_does_not_make_a_cold_client_skip_the_period_before() {
    let vault = Vault::small();
    let engine = vault.open(&device());
    (0..18).for_each(|number| fill(&engine, number..number + 1));
    assert_eq!(vault.names("checkpoint").len(), 2);
    vault.store.put(&numbered("checkpoint", 17), b"rubbish").unwrap();
    assert_filled(&vault.fork().open(&device()), 12..16);
    vault.store.delete(&numbered("checkpoint", 0)).unwrap();
    assert_eq!(failure(read_some(&vault, &device())), ErrorKind::Damaged);
}

#[test]
fn one_query_served_over_and_over_is_not_taken_in_for_ever() {
    let vault = Vault::small();
    vault.open(&device()).cover().unwrap();
    let query = vault.bytes(&numbered("query", 0));
    (1..300).for_each(|number| vault.store.put(&numbered("query", number), &query).unwrap());
    assert_eq!(vault.try_open(&device()).err().unwrap().kind(), ErrorKind::RolledBack);
}
