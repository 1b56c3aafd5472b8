//! What a paced device sends, and what that costs. All of it follows from public numbers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::circuits::Shape;
use crate::order::{ORDER_LEN, POST_LEN};
use crate::{ENTRY_LEN, Plan, STASH_SLOTS};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// One request of one class at each tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rhythm {
    /// From one tick to the next.
    pub interval: Duration,
    /// The blocks that a request has room for, besides the catalog's head.
    pub class: u32,
}

/// What a day costs if no tick is skipped. Bytes are without those of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DailyCost {
    /// Each goes to both servers.
    pub requests: u64,
    /// Of the requests.
    pub upload_bytes: u64,
    /// Of their answers.
    pub download_bytes: u64,
    /// Each adds an entry to the inbox, and fetches all of it.
    pub most_mail_ticks: u64,
    /// Of those fetches, however full the inbox is.
    pub most_inbox_bytes: u64,
    /// The servers take one at a time, for all their users.
    pub accesses: u64,
    /// What the data tree moves between the servers. The circuits come on top.
    pub least_bytes_between_servers: u64,
}

impl Rhythm {
    /// `batch` is rounded to a class that the service takes. The default fits all of a catalog.
    pub fn new(plan: &Plan, interval: Duration, batch: Option<u32>) -> Self {
        let wanted = batch.unwrap_or(2 * plan.side_blocks()).min(plan.largest_request());
        Self { interval: interval.max(Duration::from_millis(1)), class: wanted.next_power_of_two() }
    }

    /// The least time between two mail ticks, for an inbox with so many entries.
    ///
    /// It grows with the square of the fill. `n` devices then bring the cube of the fill to at most
    /// `3 n / (share * room)` within a lifetime, which is 3/4 if every account has one.
    pub(super) fn mail_gap(&self, plan: &Plan, entries: u32) -> Duration {
        let room = f64::from(plan.inbox_entries);
        let (fill, share) = (f64::from(entries) / room, 4.0 * f64::from(plan.accounts()) / room);
        let part = (share.max(1.0 / 30.0) * fill * fill).min(1.0);
        let seconds = (f64::from(plan.inbox_lifetime) * part).max(plan.inbox_interval.into());
        Duration::from_secs_f64(seconds).max(2 * self.interval)
    }

    /// For a device that keeps to it all day.
    pub fn daily_cost(&self, plan: &Plan) -> DailyCost {
        let in_a_day = |gap: Duration| DAY.as_nanos().div_ceil(gap.as_nanos()) as u64;
        let mail_ticks = |entries| in_a_day(self.mail_gap(plan, entries));
        let most_entries = (0..=plan.inbox_entries).map(|it| u64::from(it) * mail_ticks(it)).max();
        let (requests, block) = (in_a_day(self.interval), plan.bytes(1));
        let accesses = requests * (1 + u64::from(self.class));
        let slots = Shape::new(plan.blocks, STASH_SLOTS as usize).main().searched_slots() as u64;
        DailyCost {
            requests,
            upload_bytes: 2 * (requests * POST_LEN as u64 + accesses * (ORDER_LEN as u64 + block)),
            download_bytes: 2 * accesses * block,
            most_mail_ticks: mail_ticks(0),
            most_inbox_bytes: most_entries.unwrap_or(0) * ENTRY_LEN as u64,
            accesses,
            least_bytes_between_servers: (accesses * block).saturating_mul(2 * (3 * slots + 2)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::Wishes;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_batch_becomes_a_class_that_the_service_takes() {
        let plan = Wishes::default().plan().unwrap();
        let classes = [None, Some(1), Some(3), Some(u32::MAX)];
        assert_eq!(classes.map(|it| Rhythm::new(&plan, MINUTE, it).class), [16, 1, 4, 1024]);
    }

    /// The most entries in three lifetimes, if every account has a paced device.
    fn peak(plan: &Plan, gap: impl Fn(u32) -> Duration) -> u32 {
        let lifetime = Duration::from_secs(plan.inbox_lifetime.into());
        let (mut rounds, mut now, mut peak) = (VecDeque::new(), Duration::ZERO, 0);
        while now < 3 * lifetime {
            while rounds.pop_front_if(|posted| *posted + lifetime < now).is_some() {}
            // The worst case: all post at once, and none sees the others' entries yet.
            let seen = rounds.len() as u32 * plan.accounts();
            rounds.push_back(now);
            peak = peak.max(seen + plan.accounts());
            now += gap(seen);
        }
        peak
    }

    #[test]
    fn noise_leaves_room_in_the_inbox_even_if_every_account_is_paced() {
        for (blocks, entries) in [(16, 100_000), (16, 2000), (20, 100_000), (24, 100_000)] {
            let (blocks, inbox_entries) = (Some(1 << blocks), Some(entries));
            let plan = Wishes { blocks, inbox_entries, ..Wishes::default() }.plan().unwrap();
            let rhythm = Rhythm::new(&plan, MINUTE, None);
            let most = peak(&plan, |entries| rhythm.mail_gap(&plan, entries));
            assert!(most < plan.inbox_entries, "{most} in {plan:?}");
            assert!(peak(&plan, |_| rhythm.mail_gap(&plan, 0)) > plan.inbox_entries);
        }
    }
}
