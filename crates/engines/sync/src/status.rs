//! What an engine can say of itself without reading any slot's body.

use caligo_report::{Error, count};
use serde::{Deserialize, Serialize};

use crate::view::Trusted;
use crate::{Settings, SyncEngine};

/// The state of a vault's folder, as this device sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// What was fixed at creation.
    pub settings: Settings,
    /// How many slots the folder may have now.
    pub slots: u32,
    /// The newest epoch that has wholly arrived.
    pub epoch: u64,
    /// The newest epoch of which anything has arrived.
    pub newest_epoch: u64,
    /// Slots whose newest version has not arrived.
    pub late_slots: u64,
    /// Slots that are missing, placeholders, or wrong at a glance.
    pub bad_slots: u64,
    /// Whether this device is the writer.
    pub is_writer: bool,
    /// The writing device's name, once it has written anything.
    pub writer: Option<String>,
    /// Ticks on which the drip could not publish.
    pub missed_ticks: u64,
    /// Room taken by replaced data, until its grace period ends and its slot is rewritten.
    pub returning_bytes: u64,
    /// Room taken in the slots, by live and by replaced data.
    pub occupied_bytes: u64,
    /// Why the vault cannot be read now.
    pub obstacle: Option<Error>,
}

impl Status {
    /// About how many steady epochs it takes to publish this many bytes.
    pub fn epochs_to_publish(&self, bytes: u64) -> u64 {
        let room = self.settings.usable_room(self.slots);
        let free = room.saturating_sub(self.occupied_bytes + bytes / 2).max(room / 4);
        bytes.div_ceil(free / u64::from(self.slots) * u64::from(self.settings.drip_rate))
    }
}

impl SyncEngine {
    /// Describes the vault as of the last refresh.
    pub fn status(&self) -> Status {
        let known = self.known.lock();
        let (view, label) = (&known.view, &known.view.charter.lineage.label);
        let own = known.state.as_ref().filter(|_| known.is_writer);
        let published = own.map(|state| state.released.epoch);
        Status {
            settings: self.context.settings,
            slots: view.charter.slots(),
            epoch: published.unwrap_or(view.arrived),
            newest_epoch: published.unwrap_or(view.newest),
            late_slots: view.late.len() as u64,
            bad_slots: view.faults.len() as u64,
            is_writer: known.is_writer,
            writer: (!label.is_empty()).then(|| label.clone()),
            missed_ticks: own.map_or(0, |state| state.missed_ticks),
            returning_bytes: known.index.occupied() - known.index.live(known.position()),
            occupied_bytes: known.index.occupied(),
            obstacle: known.obstacle.clone(),
        }
    }

    /// Says how far behind the folder is, if newer changes are on their way.
    pub fn lag(&self) -> Option<String> {
        let view = &self.known.lock().view;
        (!view.late.is_empty()).then(|| format!("still syncing: {}", view.lateness()))
    }

    /// What the user should know even though reading works.
    pub fn warnings(&self) -> Vec<String> {
        let lag = self.lag();
        let known = self.known.lock();
        if known.obstacle.is_some() {
            return Vec::new();
        }
        let mut warnings = Vec::from_iter(lag);
        if let Some((slot, fault)) = known.view.faults.first_key_value() {
            let more = known.view.faults.len() - 1;
            let others = if more == 0 {
                String::new()
            } else {
                format!(" (and {})", count(more, "other bad slot"))
            };
            warnings.push(format!("{}{others}", fault.at(*slot)));
        }
        if known.is_writer && known.journal_is_damaged() {
            warnings.push("this device's journal is damaged, so recent changes are missing; run `caligo check`".into());
        }
        let has_void_pieces =
            |it: &Trusted| it.table.pieces.iter().any(|piece| piece.version > it.bound.position);
        if known.is_writer && known.view.tables.values().any(has_void_pieces) {
            warnings.push(
                "changes by the previous writer arrived after this device took over, and will be overwritten; \
                 `caligo get --unpublished` on that device saves them"
                    .into(),
            );
        }
        if known.stranded_changes() > 0 && !known.shows_own_work() {
            warnings.push(
                "another device took over before this one had published everything; \
                 `caligo get --unpublished` reads what was left here"
                    .into(),
            );
        }
        warnings
    }
}
