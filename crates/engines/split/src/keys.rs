//! Every key of a vault, and the sealing of checksums.

use caligo_crypto::{Digest, MasterKey, Nonce, PrfKey, SealKey, SumKey, shorten};
use caligo_records::RecordId;

use crate::protocol::{Generation, ParcelKey, SEALED_SUMS_LEN};

const SUMS_TAG_LEN: usize = SEALED_SUMS_LEN - 32;

/// Stands for a record's id, in less room.
pub type Name = [u8; 20];
/// Random, and new each time that a device opens the vault. So no restored state repeats a key.
pub type Seed = [u8; 16];
/// A slot's checksum under each side's key.
pub type Sums = [u128; 2];

pub struct Keys {
    prf: PrfKey,
    pub block: SealKey,
    pub head: SealKey,
    pub seat: SealKey,
    pub checkpoint: SealKey,
    pub journal: SealKey,
}

/// Secret choices, which a replay makes again.
pub struct Dice {
    key: PrfKey,
    offset: u64,
    words: Vec<u128>,
}

impl Keys {
    pub fn new(master: &MasterKey) -> Self {
        Self {
            prf: master.prf_key("split"),
            block: master.seal_key("split block"),
            head: master.seal_key("split head"),
            seat: master.seal_key("split seat"),
            checkpoint: master.seal_key("split checkpoint"),
            journal: master.seal_key("split journal"),
        }
    }

    fn derive(&self, purpose: u8, seed: &Seed, number: u64) -> Digest {
        self.prf.digest(&[&[purpose][..], seed, &number.to_le_bytes()].concat())
    }

    pub fn name(&self, id: &RecordId) -> Name {
        shorten(&self.prf.digest(&[&b"i"[..], &id.0].concat()))
    }

    pub fn sum_secrets(&self, generation: &Generation) -> [[u8; 16]; 2] {
        [0, 1].map(|side| shorten(&self.derive(b'k', generation, side)))
    }

    pub fn sum_keys(&self, generation: &Generation, slot_len: usize) -> [SumKey; 2] {
        self.sum_secrets(generation).map(|secret| SumKey::new(secret, slot_len))
    }

    pub fn shuffle(&self, seed: &Seed, level: u64) -> ParcelKey {
        ParcelKey(self.derive(b's', seed, level))
    }

    /// For the `index`th block of the eviction that built `level`.
    pub fn nonce(&self, seed: &Seed, level: u64, index: u32) -> Nonce {
        Nonce(self.derive(b'n', seed, level)).part(index)
    }

    pub fn dice(&self, purpose: u8, seed: &Seed, round: u64) -> Dice {
        let key = MasterKey::from_bytes(self.derive(purpose, seed, round)).prf_key("split dice");
        Dice { key, offset: 0, words: Vec::new() }
    }

    pub fn sums_seal(&self, seed: &Seed, level: u64) -> SumsSeal {
        SumsSeal(MasterKey::from_bytes(self.derive(b'a', seed, level)).prf_key("split sums"))
    }
}

impl Dice {
    pub fn below(&mut self, end: u64) -> u64 {
        if self.words.is_empty() {
            let mut bytes = [0; 1024];
            self.key.fill(b"", self.offset, &mut bytes);
            self.offset += bytes.len() as u64;
            self.words.extend(bytes.as_chunks().0.iter().map(|word| u128::from_le_bytes(*word)));
        }
        (self.words.pop().expect("it was filled") % u128::from(end)) as u64
    }
}

/// Seals one level's checksums, with a synthetic nonce: a random one would double their size.
pub struct SumsSeal(PrfKey);

impl SumsSeal {
    fn tag(&self, slot: u16, plain: &[u8]) -> [u8; SUMS_TAG_LEN] {
        shorten(&self.0.digest(&[&slot.to_le_bytes(), plain].concat()))
    }

    fn mask(&self, slot: u16, tag: &[u8], bytes: &[u8]) -> Digest {
        let mut masked = self.0.digest(&[&slot.to_le_bytes(), tag].concat());
        masked.iter_mut().zip(bytes).for_each(|(mask, byte)| *mask ^= byte);
        masked
    }

    pub fn seal(&self, slot: u16, sums: Sums) -> impl Iterator<Item = u8> + use<> {
        let plain = sums.map(u128::to_le_bytes);
        let tag = self.tag(slot, plain.as_flattened());
        tag.into_iter().chain(self.mask(slot, &tag, plain.as_flattened()))
    }

    pub fn open(&self, slot: u16, sealed: &[u8; SEALED_SUMS_LEN]) -> Option<Sums> {
        let (tag, masked) = sealed.split_at(SUMS_TAG_LEN);
        let plain = self.mask(slot, tag, masked);
        let difference =
            self.tag(slot, &plain).iter().zip(tag).fold(0, |all, (a, b)| all | (a ^ b));
        (difference == 0).then(|| [0, 1].map(|side| u128::from_le_bytes(plain.as_chunks().0[side])))
    }
}
