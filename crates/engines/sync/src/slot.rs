//! The bytes of a slot: a salt, then a prefix, the table, each piece and padding, sealed one by one.
//!
//! Without the key all of it looks random, and the boundaries do not show. Each part's nonce is the
//! salt with the part's number, and the salt is authenticated too, since changing it would renumber
//! the parts. So no part opens in another place or another rewrite.

use caligo_crypto::{NONCE_LEN, Nonce, SealKey, TAG_LEN};

use crate::fault::Fault;
use crate::table::{ENTRY_LEN, HEAD_ROOM, Table};

const FORMAT_VERSION: u8 = 1;
/// The format's version and the table's length.
const PREFIX_LEN: usize = 5;
pub const TABLE_START: usize = NONCE_LEN + PREFIX_LEN + TAG_LEN;
/// What a slot takes besides its pieces.
pub const OVERHEAD: u32 = (TABLE_START + 2 * TAG_LEN) as u32 + HEAD_ROOM;
/// What a piece takes besides its bytes.
pub const PIECE_OVERHEAD: u32 = ENTRY_LEN + TAG_LEN as u32;

const PREFIX_PART: u32 = 0;
const TABLE_PART: u32 = 1;
const PADDING_PART: u32 = 2;
const FIRST_PIECE_PART: u32 = 3;

/// Builds a whole file. `fill` writes one piece's bytes, given its number.
pub fn seal<E>(
    key: &SealKey,
    table: &Table,
    mut fill: impl FnMut(usize, &mut [u8]) -> Result<(), E>,
) -> Result<Vec<u8>, E> {
    let mut file = Vec::with_capacity(table.padding().end);
    file.extend(table.salt.0);
    let encoded = table.encode();
    let prefix = [&[FORMAT_VERSION][..], &(encoded.len() as u32).to_le_bytes()].concat();
    for (part, bytes) in [(PREFIX_PART, prefix), (TABLE_PART, encoded)] {
        let start = file.len();
        file.extend(bytes);
        file.extend([0; TAG_LEN]);
        key.seal_in_place(table.salt.part(part), &table.salt.0, &mut file[start..]);
    }
    for number in 0..table.pieces.len() {
        let extent = table.extent(number);
        if !extent.is_empty() {
            file.resize(extent.end, 0);
            fill(number, &mut file[extent.start..extent.end - TAG_LEN])?;
            key.seal_in_place(piece_nonce(table, number), &table.salt.0, &mut file[extent]);
        }
    }
    assert!(table.padding().len() >= TAG_LEN, "a slot was overfilled");
    file.resize(table.padding().end, 0);
    key.seal_in_place(table.salt.part(PADDING_PART), &table.salt.0, &mut file[table.padding()]);
    Ok(file)
}

fn piece_nonce(table: &Table, number: usize) -> Nonce {
    table.salt.part(FIRST_PIECE_PART + number as u32)
}

/// The salt, and where the sealed table ends, from a file's first bytes.
pub fn open_prefix(key: &SealKey, start: &[u8]) -> Result<(Nonce, usize), Fault> {
    let (salt, rest) = start.split_first_chunk().ok_or(Fault::Damaged)?;
    let salt = Nonce(*salt);
    let sealed = rest.get(..PREFIX_LEN + TAG_LEN).ok_or(Fault::Damaged)?;
    let prefix = key
        .open_owned(salt.part(PREFIX_PART), &salt.0, sealed.to_vec())
        .map_err(|_| Fault::Damaged)?;
    match prefix[..] {
        [FORMAT_VERSION, a, b, c, d] => {
            Ok((salt, TABLE_START + u32::from_le_bytes([a, b, c, d]) as usize + TAG_LEN))
        }
        _ => Err(Fault::TooNew),
    }
}

/// The table, from enough of a file's first bytes.
pub fn open_table(key: &SealKey, start: &[u8]) -> Result<Table, Fault> {
    let (salt, end) = open_prefix(key, start)?;
    let sealed = start.get(TABLE_START..end).ok_or(Fault::Damaged)?;
    let encoded = key
        .open_owned(salt.part(TABLE_PART), &salt.0, sealed.to_vec())
        .map_err(|_| Fault::Damaged)?;
    Table::decode(salt, &encoded).ok_or(Fault::Damaged)
}

/// One piece's bytes, from its extent of the file.
pub fn open_piece(key: &SealKey, table: &Table, number: usize, sealed: Vec<u8>) -> Option<Vec<u8>> {
    key.open_owned(piece_nonce(table, number), &table.salt.0, sealed).ok()
}

/// A whole file, decrypted as far as it verifies.
pub struct Opened<'a> {
    table: &'a Table,
    file: Vec<u8>,
    verified: Vec<bool>,
    is_whole: bool,
}

impl<'a> Opened<'a> {
    /// Opens `file` as the slot that `table` describes.
    pub fn new(key: &SealKey, table: &'a Table, mut file: Vec<u8>) -> Self {
        let frame_verifies = file.len() == table.padding().end
            && open_table(key, &file[..table.body_start()])
                .is_ok_and(|found| found.salt == table.salt);
        let mut opens = |nonce, extent: std::ops::Range<usize>| {
            extent.is_empty()
                || file
                    .get_mut(extent)
                    .is_some_and(|it| key.open_in_place(nonce, &table.salt.0, it).is_ok())
        };
        let verified: Vec<bool> = (0..table.pieces.len())
            .map(|number| opens(piece_nonce(table, number), table.extent(number)))
            .collect();
        let is_whole = frame_verifies
            && opens(table.salt.part(PADDING_PART), table.padding())
            && !verified.contains(&false);
        Self { table, file, verified, is_whole }
    }

    /// Whether every byte verified, dead pieces and padding too.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn piece(&self, number: usize) -> Option<&[u8]> {
        let extent = self.table.extent(number);
        self.verified[number].then(|| match extent.len() {
            0 => &[][..],
            _ => &self.file[extent.start..extent.end - TAG_LEN],
        })
    }
}

#[cfg(test)]
mod tests {
    use caligo_crypto::MasterKey;

    use super::*;

    #[test]
    fn a_changed_salt_does_not_turn_another_part_into_the_prefix() {
        let (key, salt) = (MasterKey::generate().seal_key("test"), Nonce::random());
        let as_slot = |part: u32| {
            let mut sealed = [&[FORMAT_VERSION, 0, 0, 0, 0][..], &[0; TAG_LEN]].concat();
            key.seal_in_place(salt.part(part), &salt.0, &mut sealed);
            [&salt.part(part).0[..], &sealed].concat()
        };
        assert!(open_prefix(&key, &as_slot(PREFIX_PART)).is_ok());
        assert_eq!(open_prefix(&key, &as_slot(FIRST_PIECE_PART)), Err(Fault::Damaged));
    }
}
