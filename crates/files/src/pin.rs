//! Keeps one state readable while other devices commit, by a reservation without counters.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use caligo_report::Result;

use crate::draft::Writers;
use crate::files::Files;
use crate::root::{Reservation, Root};
use crate::shelf::Counters;

/// Short, since a reader is often killed, and holds back garbage until then.
const LEASE: Duration = Duration::from_secs(300);

impl Files {
    /// Runs `read` on the newest state, of which nothing is freed meanwhile.
    ///
    /// `reader` must have no draft open.
    pub fn pinned<T>(
        &self,
        reader: &dyn Writers,
        read: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let (token, clock) = (caligo_crypto::random(), &self.host.clock);
        let pinned = Root::update(&self.shelf, |root| {
            let now = clock.now();
            // A vault that is only read has no writer to clear these away.
            let is_dead_pin = |it: &Reservation| {
                let is_pin = it.counters.is_empty() && it.checkpoint.is_none();
                is_pin
                    && (it.writer == reader.me()
                        || reader.presence(it.writer).has_lapsed(it.expires, now))
            };
            root.reservations.retain(|it| !is_dead_pin(it));
            root.reservations.push(Reservation {
                token,
                writer: reader.me(),
                expires: now + LEASE.as_secs(),
                counters: Counters::new(),
                base_generation: root.ledger.generation,
                checkpoint: None,
            });
            Ok(Some(Arc::new(root.clone())))
        })?;
        let amend = |change: fn(&mut Vec<Reservation>, usize, u64)| {
            // If this fails, the lease runs out, and a reader that misses a record says so.
            let _ = Root::update(&self.shelf, |root| {
                let place = root.reservations.iter().position(|it| it.token == token);
                Ok(place.map(|place| change(&mut root.reservations, place, clock.now())))
            });
        };
        let outcome = thread::scope(|scope| {
            let (_reading, ended) = channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(LEASE / 3) == Err(RecvTimeoutError::Timeout) {
                    amend(|all, place, now| all[place].expires = now + LEASE.as_secs());
                }
            });
            read(&Self { pinned, ..self.clone() })
        });
        amend(|all, place, _| drop(all.remove(place)));
        outcome
    }
}
