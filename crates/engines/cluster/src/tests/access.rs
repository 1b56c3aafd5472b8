//! Users, and the rules that limit them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use caligo_oblivious::Mask;

use super::rig::{Op, Rig, SMALL, WIDE, number};
use crate::row::rule_space;
use crate::{Action, Balancer, Reply, Request, User};

fn rule(rig: &Rig, user: &User, key: u64, is_for_writing: Mask) -> Request<'static> {
    Request {
        id: rig.id(key).in_space(rule_space(user.number, is_for_writing)),
        action: Action::Write(&[]),
        joins_previous: false,
    }
}

fn denials(rig: &Rig, balancer: &Balancer, user: &User, commands: &[Vec<Op>]) -> Vec<bool> {
    rig.run_commands(balancer, Some(user), commands)
        .unwrap()
        .0
        .iter()
        .map(|it| *it == Reply::Denied)
        .collect()
}

#[test]
fn a_rule_holds_for_one_user_key_and_operation() {
    let rig = Rig::new(WIDE);
    let (balancer, reader, other) =
        (rig.start(), rig.user("reader", "read"), rig.user("other", "read"));
    rig.run(&balancer, (0..3).map(|key| Op::Set(key, 7))).unwrap();
    rig.send(
        &balancer,
        None,
        &[rule(&rig, &reader, 1, Mask::YES), rule(&rig, &reader, 2, Mask::NO)],
    )
    .unwrap();
    let each = |op: fn(u64) -> Op| Vec::from_iter((0..3).map(|key| vec![op(key)]));
    assert_eq!(denials(&rig, &balancer, &reader, &each(Op::Get)), [false, false, true]);
    assert_eq!(denials(&rig, &balancer, &reader, &each(Op::Del)), [true, false, true]);
    assert_eq!(
        denials(&rig, &balancer, &reader, &each(|key| Op::Swap(key, None, 8))),
        [true, false, true]
    );
    assert_eq!(denials(&rig, &balancer, &other, &each(Op::Get)), [false; 3]);
    assert_eq!(denials(&rig, &balancer, &other, &each(|key| Op::Set(key, 9))), [true; 3]);
    assert_eq!(denials(&rig, &balancer, &reader, &[vec![Op::Set(1, 9), Op::Set(0, 9)]]), [true; 2]);
    assert_eq!(rig.values(&balancer, 0..3).unwrap(), [Some(7), Some(8), Some(7)]);
}

#[test]
fn a_user_cannot_write_its_own_rules() {
    let rig = Rig::new(SMALL);
    let (balancer, writer) = (rig.start(), rig.user("writer", "write"));
    rig.send(&balancer, Some(&writer), &[rule(&rig, &writer, 0, Mask::NO)]).unwrap();
    assert_eq!(denials(&rig, &balancer, &writer, &[vec![Op::Get(0)]]), [true]);
}

#[test]
fn the_rows_for_a_user_who_may_not_read_hold_no_value_version_or_count() {
    let rig = Rig::new(SMALL);
    let (balancer, writer) = (rig.start(), rig.user("writer", "write"));
    rig.run(&balancer, [Op::Set(0, 7)]).unwrap();
    for action in [Action::Read, Action::Swap(None, &[]), Action::Write(&[]), Action::Delete] {
        let sent = rig.sealer.seal(&[Request { id: rig.id(0), action, joins_previous: false }]);
        let (_, rows) = balancer.exchange(sent.bytes(), Some(writer.clone()), 0).unwrap();
        let secret_from = if let Action::Write(_) = action { 16 } else { 8 };
        assert!(rows.bytes()[secret_from..].iter().all(|byte| *byte == 0), "{action:?}");
    }
}

#[test]
fn a_denied_request_displaces_no_allowed_one_in_its_epoch() {
    let rig = Rig::new(SMALL);
    let (nobody, meters) = (rig.user("nobody", "none"), crate::EpochMeters::default());
    let balancer = Balancer::new(
        SMALL,
        rig.storage.clone(),
        std::sync::Arc::new(rig.shards()),
        meters.clone(),
    );
    let (submissions, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let hostile = [Op::Del(0), Op::Set(0, 0), Op::Swap(0, None, 0)].map(|op| vec![op]);
    let found = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                assert_eq!(denials(&rig, &balancer, &nobody, &hostile), [true; 3]);
                submissions.fetch_add(1, SeqCst);
            }
        });
        let round = |value| {
            rig.run(&balancer, [Op::Get(0), Op::Del(0), Op::Swap(0, None, value)])
                .unwrap()
                .remove(0)
        };
        let found: Vec<_> = (1..2000).map(round).collect();
        is_over.store(true, SeqCst);
        found
    });
    let values = found
        .iter()
        .map(|it| if let Reply::Done { value, .. } = it { number(value) } else { None });
    assert!(values.skip(1).eq((1..1999).map(Some)));
    assert!(meters.epochs.get() < 1999 + submissions.load(SeqCst), "they never shared an epoch");
}

#[test]
fn a_full_store_still_takes_rules() {
    let rig = Rig::new(SMALL);
    let (balancer, writer) = (rig.start(), rig.user("writer", "read-write"));
    rig.run(&balancer, (0..100).map(|key| Op::Set(key, 7))).unwrap();
    let flood = (100..1000).map(|key| Request {
        id: rig.id(key),
        action: Action::Write(&[]),
        joins_previous: false,
    });
    let requests: Vec<_> =
        flood.chain((0..300).map(|key| rule(&rig, &writer, key, Mask::NO))).collect();
    let (replies, keys) = rig.send(&balancer, None, &requests).unwrap();
    assert!(
        replies
            .iter()
            .enumerate()
            .all(|(at, it)| (*it != Reply::Full) == (900..1156).contains(&at))
            && keys == 356
    );
    assert_eq!(denials(&rig, &balancer, &writer, &[vec![Op::Get(0)]]), [true]);
}

#[test]
fn a_removed_user_does_not_come_back_with_an_old_anchor() {
    let rig = Rig::new(SMALL);
    let (users, anchors) = (crate::users::Users::new(rig.storage.clone()), &rig.storage.anchors);
    rig.user("gone", "read");
    let old = anchors.get("users").unwrap().unwrap();
    users.remove("gone").unwrap();
    assert_eq!(*users.list().unwrap(), []);
    anchors.advance("users", anchors.get("users").unwrap(), old).unwrap();
    assert_eq!(users.list().unwrap_err().kind(), caligo_report::ErrorKind::RolledBack);
    users.inspect(crate::Upkeep::Rewrite).unwrap();
    assert_eq!(*users.list().unwrap(), []);
}
