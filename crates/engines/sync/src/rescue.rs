//! Plans rewrites of slots that may not verify, for a repair or a takeover.

use std::collections::BTreeSet;
use std::sync::Arc;

use caligo_report::Result;

use crate::SlotNumber;
use crate::device::Context;
use crate::fault::Fault;
use crate::folder::slot_name;
use crate::plan::{Draft, Source};
use crate::slot::{Opened, open_table};
use crate::stage::read_slot;
use crate::state::Anchor;
use crate::table::Content;
use crate::view::View;

pub struct Rescue {
    pub drafts: Vec<Draft>,
    /// A line for each slot that does not keep all it should hold.
    pub losses: Vec<String>,
}

impl Rescue {
    /// Keeps every piece that verifies and counts after `base`. It adds nothing from the journal.
    pub fn of(
        context: &Context,
        view: &View,
        base: &Anchor,
        slots: BTreeSet<SlotNumber>,
    ) -> Result<Self> {
        let mut rescue = Self { drafts: Vec::new(), losses: Vec::new() };
        for slot in slots {
            let (mut draft, is_whole) = keep_what_verifies(context, view, base, slot)?;
            if !is_whole || view.unknown.contains(&slot) {
                // Older states may have needed what is gone.
                draft.needs = base.point();
                rescue
                    .losses
                    .push(format!("gave up what does not verify in slot {}", slot_name(slot)));
            }
            rescue.drafts.push(draft);
        }
        Ok(rescue)
    }
}

fn keep_what_verifies(
    context: &Context,
    view: &View,
    base: &Anchor,
    slot: SlotNumber,
) -> Result<(Draft, bool)> {
    let file = read_slot(context, &slot_name(slot))?.unwrap_or_default();
    let found = match open_table(&context.slot_key, &file) {
        Err(Fault::TooNew) => return Err(Fault::TooNew.at(slot)),
        found => found.ok().filter(|table| table.head.slot == slot).map(Arc::new),
    };
    let expected = view.tables.get(&slot).map(|it| it.table.clone());
    let mut draft = Draft {
        slot,
        old: found.clone().or(expected.clone()),
        pieces: Vec::new(),
        needs: Default::default(),
    };
    let (Some(old), Some(wanted)) = (draft.old.clone(), expected.or(found)) else {
        return Ok((draft, true));
    };

    let term = wanted.head.term();
    let bound = base.charter.lineage.bound(term).unwrap_or(term.base);
    draft.needs = wanted.head.needs.clamped_to(base.point());
    let mut is_whole = wanted.head.needs.is_within(base.point());
    let opened = Opened::new(&context.slot_key, &old, file);
    for mut piece in wanted.pieces.iter().copied().filter(|piece| piece.version <= bound.position) {
        if let Content::Tombstone { clear_since } = &mut piece.content {
            *clear_since = 0;
            draft.pieces.push((piece, Source::Nowhere));
            continue;
        }
        match old
            .pieces_of(piece.id)
            .find(|it| old.pieces[*it] == piece && opened.piece(*it).is_some())
        {
            Some(number) => draft.pieces.push((piece, Source::OldPiece(number))),
            None => is_whole = false,
        }
    }
    Ok((draft, is_whole))
}
