//! What many clients did to some registers, and whether one order of it all explains that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use parking_lot::Mutex;
use porcupine_rs::{Model, Operation, check_operations};

/// One call on one register. Every written value is unique, so a value stands for its version.
#[derive(Clone, Debug)]
pub enum Call {
    /// It found this.
    Get(Option<u64>),
    /// It wrote or deleted.
    Set(Option<u64>),
    /// It compared and swapped.
    Swap {
        /// What had to be there.
        expected: Option<u64>,
        /// What it would write.
        new: u64,
        /// Whether it did.
        won: bool,
    },
    /// It failed, and may have counted.
    Maybe(Box<Call>),
}

impl Call {
    /// What a register that holds `value` may hold afterwards. Nothing, if this cannot follow it.
    fn outcomes(&self, value: Option<u64>) -> Vec<Option<u64>> {
        match *self {
            Self::Get(found) if found == value => vec![value],
            Self::Set(new) => vec![new],
            Self::Swap { expected, new, won: true } if expected == value => vec![Some(new)],
            Self::Swap { expected, won: false, .. } if expected != value => vec![value],
            Self::Get(_) | Self::Swap { .. } => Vec::new(),
            Self::Maybe(ref call) => [vec![value], call.outcomes(value)].concat(),
        }
    }
}

#[derive(Clone)]
struct Registers;

impl Model for Registers {
    type State = BTreeSet<Option<u64>>;
    type Op = (u64, Call);
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        history.iter().for_each(|it| by_key.entry(it.op.0).or_default().push(it.clone()));
        by_key.into_values().collect()
    }

    fn init() -> Self::State {
        [None].into()
    }

    fn step(state: &Self::State, (_, call): &Self::Op) -> (bool, Self::State) {
        let next: Self::State = state.iter().flat_map(|value| call.outcomes(*value)).collect();
        (!next.is_empty(), next)
    }
}

/// Calls with their times, by a clock that only counts.
#[derive(Default)]
pub struct History {
    clock: AtomicI64,
    operations: Mutex<Vec<Operation<Registers>>>,
}

impl History {
    /// The end of a call that may still take effect at any time.
    pub const NEVER: i64 = i64::MAX / 2;

    /// A time that is later than all before.
    pub fn now(&self) -> i64 {
        self.clock.fetch_add(1, SeqCst)
    }

    /// How many times were given out.
    pub fn elapsed(&self) -> i64 {
        self.clock.load(SeqCst)
    }

    /// Notes calls, each with its register, that all began and ended at these times.
    pub fn note(
        &self,
        call_time: i64,
        return_time: i64,
        calls: impl IntoIterator<Item = (u64, Call)>,
    ) {
        let operation =
            |op| Operation { client_id: None, call_time, return_time, op, metadata: None };
        self.operations.lock().extend(calls.into_iter().map(operation));
    }

    /// Fails unless it is linearizable, and would not be with a stale read in it.
    #[track_caller]
    pub fn assert_linearizable(&self, context: &str) {
        let operations = self.operations.lock();
        assert!(check_operations(&operations), "not linearizable: {context}");
        let reads = operations.iter().filter_map(|it| match it.op {
            (key, Call::Get(Some(value))) => Some((it, key, value)),
            _ => None,
        });
        let stale = reads.clone().find_map(|(early, key, old)| {
            let is_later = |it: &(&Operation<_>, u64, u64)| {
                it.0.call_time > early.return_time && it.1 == key && it.2 != old
            };
            reads.clone().any(|it| is_later(&it)).then_some((key, Call::Get(Some(old))))
        });
        let (op, now) = (stale.expect("no register was seen to change"), self.now());
        let mut planted: Vec<_> = operations.iter().filter(|it| it.op.0 == op.0).cloned().collect();
        planted.push(Operation {
            client_id: None,
            call_time: now,
            return_time: now + 1,
            op,
            metadata: None,
        });
        assert!(!check_operations(&planted), "a stale read passed: {context}");
    }
}
