//! Verifies every slot without downloading it: each level is passed to the other side and summed.

use caligo_records::Finding;
use caligo_report::{ErrorKind, Result, Stage, error, fail};

use super::hop::Hop;
use super::{Session, checkpoint};
use crate::protocol::Fate;

/// It reads no slot by itself, so it also works where an access would stop.
pub fn check(session: &mut Session) -> Result<Vec<Finding>> {
    let (context, map) = (session.context.clone(), &session.state.map);
    let (progress, slot_len) = (&context.device.progress, map.settings.slot_len() as u64);
    let levels: Vec<_> =
        map.levels.iter().map(|(level, tenants)| (*level, tenants.len())).collect();
    progress.begin(
        Stage::Checking,
        Some(levels.iter().map(|(_, slots)| *slots as u64 * slot_len).sum()),
    );
    let mut findings = Vec::new();
    let mut note = |outcome: Result<()>| match outcome {
        Err(problem) if problem.kind() == ErrorKind::Damaged => {
            findings.push(Finding { problem, good_copy: None });
            Ok(())
        }
        outcome => outcome,
    };
    for side in 0..2 {
        let fetched =
            checkpoint::fetch_from(&context, &session.servers, &session.state.head, &[side]);
        let name = &session.servers.0[side].name;
        note(fetched.map(drop).map_err(|it| {
            if it.kind() == ErrorKind::Damaged { error!(Damaged, "{name}: {it}") } else { it }
        }))?;
    }
    if !session.is_open {
        session.fence_off()?;
    }
    for (level, slots) in levels {
        if progress.should_stop() {
            fail!(Interrupted, "stopped");
        }
        let (holder, picks) =
            (session.holder(level), vec![(level, (0..=u16::MAX).take(slots).collect())]);
        let hop = || Hop::passing(format!("level {level}"), holder, picks.clone(), Fate::Dropped);
        note(context.device.persist(|| session.pass(None, &[hop()]).map(drop)))?;
        progress.advance(slots as u64 * slot_len);
    }
    Ok(findings)
}
