//! All files and snapshots, from one vault into another.

use caligo_files::{Files, Imported, ROOT, SnapshotInfo, TreeReport, Unreadable, View};
use caligo_report::{Context, Error, ErrorKind, Result, fail, is_damage, size};

use super::writer::Writer;
use super::{PutReport, Vault};
use crate::header::Mode;

impl Vault {
    /// Between a sync vault and one of another mode, a pace is for the other.
    pub(crate) fn pace_copy(mut source: Self, mut target: Self) -> Result<(Self, Self)> {
        match (source.mode(), target.mode()) {
            (Mode::Sync(_), _) => source.options.pace = None,
            (_, Mode::Sync(_)) => target.options.pace = None,
            _ => {}
        }
        source.beat().and(target.beat()).map(|_| (source, target))
    }

    /// Also returns how many snapshots it copied. After an interruption, it goes on.
    pub(crate) fn copy_into(&self, target: &Self, force: bool) -> Result<(PutReport, usize)> {
        if self.header.vault == target.header.vault {
            fail!(Invalid, "{} holds this very vault", target.location);
        }
        let writer = target.writer()?;
        self.reading(|files| {
            let missing = writer.look(|own| target.missing_snapshots(own, files, force))?;
            let mut left_out = Vec::new();
            let outcome = writer.conclude(copy(files, &missing, &writer, &mut left_out));
            // The next run skips the snapshots that are done, so it would not name these.
            let (mut copied, committed) = outcome
                .inspect_err(|_| left_out.iter().for_each(|it| self.notice(it.to_string())))?;
            copied.problems.splice(..0, left_out);
            Ok((target.report(copied, committed), missing.len()))
        })
    }

    /// Fails if a copy of `source` would not fit, or would replace what it may not.
    fn missing_snapshots(
        &self,
        own: &Files,
        source: &Files,
        force: bool,
    ) -> Result<Vec<SnapshotInfo>> {
        let (mut missing, present, folder) =
            (source.snapshots()?, own.snapshots()?, &self.location);
        missing.retain(|it| {
            present.iter().all(|own| (&own.name, own.created) != (&it.name, it.created))
        });
        if let Some(clash) = missing.iter().find(|it| present.iter().any(|own| own.name == it.name))
        {
            fail!(Exists, "{folder} has a different snapshot named \"{}\"", clash.name);
        }
        if holds_files(own)? && !force {
            fail!(
                Exists,
                "{folder} holds files; `--force` replaces them, or goes on with an earlier copy"
            );
        }
        let (space, capacity) = (source.space()?, own.space()?.capacity);
        let used = space.live + space.snapshots;
        if used > capacity + capacity / 16 {
            fail!(
                Full,
                "{folder} holds {}, and this vault has {}; run `caligo grow` there",
                size(capacity),
                size(used)
            );
        }
        Ok(missing)
    }
}

/// `left_out` gets the accepted losses of the snapshots that it records.
fn copy(
    source: &Files,
    snapshots: &[SnapshotInfo],
    writer: &Writer,
    left_out: &mut Vec<Error>,
) -> Result<Imported> {
    let mirror = |view: View, unreadable| {
        writer.files.mirror(writer.seat(), &view, unreadable).map_err(|error| view.explain(error))
    };
    // It may have the only sound copy of a file, under any name, so nothing less may replace it.
    let replaces = writer.look(holds_files)?;
    let unfinished = |cause: Error| {
        let remedy = match (is_damage(&cause), replaces) {
            (true, true) => {
                "the other vault may have the only sound copy, so `get` that before you accept a loss. Then repair the damage, and "
            }
            (true, false) => "repair the damage, and ",
            (false, _) => "",
        };
        // The tree's own message knows nothing of the snapshots that were committed before.
        let why = match cause.kind() {
            ErrorKind::Interrupted => "stopped".into(),
            _ => cause.to_string(),
        };
        let advice = format!("the copy is unfinished; {remedy}run it again with `--force`");
        Error::new(cause.kind(), format!("{why}. So {advice}"))
    };
    // Each snapshot takes the place of the present files for a while, before those are read.
    if replaces && !snapshots.is_empty() {
        let TreeReport { damage, problems, .. } = source.check()?;
        let lost = damage.into_iter().map(|it| {
            Err(it.error).context(|| match it.snapshot {
                Some(name) => format!("snapshot {name}: {}", it.path),
                None => it.path.to_string(),
            })
        });
        lost.chain(problems.into_iter().map(Err)).collect::<Result<()>>().map_err(unfinished)?;
    }
    let mut bytes = 0;
    for SnapshotInfo { name, created, losses } in snapshots {
        // A snapshot that is recorded is never looked at again, so it must be all that it can be.
        let copied = mirror(source.snapshot(name)?, Unreadable::DropDamaged(*losses))
            .context(|| format!("snapshot {name}"))
            .map_err(unfinished)?;
        writer.files.begin(writer.seat())?.add_snapshot(name, *created)?;
        bytes += copied.bytes;
        let in_snapshot = |it: Error| Error::new(it.kind(), format!("snapshot {name}: {it}"));
        left_out.extend(copied.problems.into_iter().map(in_snapshot));
    }
    let unreadable = if replaces { Unreadable::Fail } else { Unreadable::KeepOlder };
    let present = source.view().and_then(|view| mirror(view, unreadable)).map_err(|cause| {
        if is_damage(&cause) || !snapshots.is_empty() { unfinished(cause) } else { cause }
    })?;
    Ok(Imported { bytes: bytes + present.bytes, ..present })
}

fn holds_files(files: &Files) -> Result<bool> {
    Ok(files.view()?.inode(ROOT)?.size > 0)
}
