//! One file of the journal: entries of a nonce, a sealed header and a sealed value.
//!
//! Each header is bound to the nonce before it, so what is left of a torn tail never joins on.

use std::io;
use std::sync::Arc;

use caligo_crypto::{NONCE_LEN, Nonce, SealKey, TAG_LEN};
use caligo_host::DiskFile;
use caligo_records::RecordId;
use caligo_report::{Result, error};

use super::{Action, Op};
use crate::Position;

/// The position, the id, the value's length and the kind of change.
const HEADER_LEN: usize = 8 + 32 + 4 + 1;
const FRAME_LEN: usize = NONCE_LEN + HEADER_LEN + TAG_LEN;
const VALUE_PART: u32 = 1;
/// Small enough to be sealed and written from the processor's cache.
const WRITE_LEN: usize = 256 << 10;
const KINDS: [Action; 4] = [Action::Delete, Action::Put, Action::PutTwice, Action::Swap];

/// A value in the journal. It stays readable after its segment is deleted.
#[derive(Clone)]
pub struct Value {
    file: Arc<dyn DiskFile>,
    offset: u64,
    nonce: Nonce,
    pub len: u32,
}

impl Value {
    pub fn read(&self, key: &SealKey) -> Result<Vec<u8>> {
        self.open(key)?
            .ok_or_else(|| error!(Damaged, "this device's journal is damaged; run `caligo check`"))
    }

    fn open(&self, key: &SealKey) -> io::Result<Option<Vec<u8>>> {
        let sealed = self.file.read_at(self.offset, self.len as usize + TAG_LEN)?;
        Ok(key.open_owned(self.nonce.part(VALUE_PART), b"", sealed).ok())
    }
}

#[derive(Clone)]
pub struct Segment {
    pub file: Arc<dyn DiskFile>,
    pub first: Position,
    /// The position of the next entry.
    pub next: Position,
    pub len: u64,
    last_nonce: Nonce,
}

impl Segment {
    pub fn new(file: Arc<dyn DiskFile>, first: Position) -> Self {
        Self { file, first, next: first, len: 0, last_nonce: Nonce([0; NONCE_LEN]) }
    }

    pub fn name(first: Position) -> String {
        format!("v1-{first:016x}")
    }

    pub fn first_position(name: &str) -> Option<Position> {
        Position::from_str_radix(name.strip_prefix("v1-")?, 16).ok()
    }

    /// Reads the next entry, if it is whole. Values up to `trusted` are verified only when used.
    pub fn replay(&mut self, key: &SealKey, trusted: Position) -> io::Result<Option<Op>> {
        let frame = self.file.read_at(self.len, FRAME_LEN)?;
        let Some((nonce, id, action, len)) = self.open_frame(key, &frame) else { return Ok(None) };
        let mut advanced = self.clone();
        let op = advanced.advance(nonce, id, action, len);
        if op.position > trusted && op.value.open(key)?.is_none() {
            return Ok(None);
        }
        *self = advanced;
        Ok(Some(op))
    }

    fn open_frame(&self, key: &SealKey, frame: &[u8]) -> Option<(Nonce, RecordId, Action, u32)> {
        let (nonce, sealed) = frame.split_first_chunk()?;
        let header = key.open_owned(Nonce(*nonce), &self.last_nonce.0, sealed.to_vec()).ok()?;
        let (position, rest) = header.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (len, kind) = rest.split_first_chunk()?;
        let action = *KINDS.get(usize::from(*kind.first()?))?;
        (u64::from_le_bytes(*position) == self.next).then_some((
            Nonce(*nonce),
            RecordId(*id),
            action,
            u32::from_le_bytes(*len),
        ))
    }

    /// Appends entries. After an error, this value must be thrown away.
    pub fn append(
        &mut self,
        key: &SealKey,
        changes: &[(RecordId, Action, &[u8])],
    ) -> io::Result<Vec<Op>> {
        let (mut ops, mut buffer) = (Vec::with_capacity(changes.len()), Vec::new());
        for (id, action, value) in changes.iter().copied() {
            let (nonce, len) = (Nonce::random(), value.len() as u32);
            let header =
                [&self.next.to_le_bytes()[..], &id.0, &len.to_le_bytes(), &[action as u8]].concat();
            buffer.reserve(FRAME_LEN + value.len() + TAG_LEN);
            buffer.extend(nonce.0);
            for (nonce, place, plain) in
                [(nonce, &self.last_nonce.0[..], &header[..]), (nonce.part(VALUE_PART), b"", value)]
            {
                let start = buffer.len();
                buffer.extend_from_slice(plain);
                buffer.extend([0; TAG_LEN]);
                key.seal_in_place(nonce, place, &mut buffer[start..]);
            }
            ops.push(self.advance(nonce, id, action, len));
            if buffer.len() >= WRITE_LEN || ops.len() == changes.len() {
                self.file.write_at(self.len - buffer.len() as u64, &buffer)?;
                buffer.clear();
            }
        }
        Ok(ops)
    }

    fn advance(&mut self, nonce: Nonce, id: RecordId, action: Action, len: u32) -> Op {
        let value =
            Value { file: self.file.clone(), offset: self.len + FRAME_LEN as u64, nonce, len };
        let op = Op { position: self.next, id, action, value, replaces: None };
        self.len += op.stored_len();
        self.next += 1;
        self.last_nonce = nonce;
        op
    }
}

impl Op {
    pub(super) fn stored_len(&self) -> u64 {
        (FRAME_LEN + TAG_LEN) as u64 + u64::from(self.value.len)
    }
}
