//! What must hold for any blobs that a shard finds in its storage.

use std::sync::{Arc, LazyLock};

use caligo_store::MemoryStore;

use super::archive::Archive;
use super::recovery::{accept_lost_anchor, recover};
use super::table::Table;
use crate::storage::Draft;
use crate::{Settings, Shape, Storage};

static SHAPE: LazyLock<Shape> =
    LazyLock::new(|| Shape::new(Settings { block_size: 1, blocks: 16, shards: 1 }, [0; 16]));

/// Lines of a name, a space, a letter and a body. With `r` the body is stored as it is, with `p` it
/// is padded to a snapshot's length and sealed, and with any other it is sealed.
pub fn shard_storage(input: &[u8]) -> Option<()> {
    let storage = Storage::scratch(Arc::new(MemoryStore::default())).expect("memory cannot fail");
    let storage = Storage { accepts_loss: true, ..storage };
    for line in input.split(|it| *it == b'\n').take(16) {
        let (name, rest) = line.split_at(line.iter().position(|it| *it == b' ')?);
        let (name, (kind, body)) = (str::from_utf8(name).ok()?, rest[1..].split_first()?);
        let mut blob = body.to_vec();
        if *kind == b'p' {
            blob.resize(SHAPE.shard_bytes() as usize, 0);
        }
        if *kind != b'r' {
            blob = storage.seal(&SHAPE.vault, name, Draft::of(&blob));
        }
        storage.store.put(name, &blob).ok()?;
    }
    accept_lost_anchor(&storage, *SHAPE).ok()?;
    let (anchor, archive) = (storage.newest_epoch().ok()?, Archive::new(storage, *SHAPE, 0));
    let (listing, mut table) = (archive.list().ok()?, Table::empty(*SHAPE).ok()?);
    let verified = recover(&archive, anchor, &listing, None).ok()?;
    let loaded = recover(&archive, anchor, &listing, Some(&mut table)).ok()?;
    // So `check` reports what a start would meet.
    assert!((&verified.findings, &verified.parts) == (&loaded.findings, &loaded.parts));
    let is_sound = loaded.findings.is_empty();
    assert!(!is_sound || loaded.parts.iter().all(|part| part.number <= anchor.number));
    (is_sound && anchor.number > 0).then_some(())
}
