//! Pads that can be added and removed in any order, and a checksum that commutes with them.

use aes::Aes256Enc;
use ctr::CtrCore;
use ctr::cipher::StreamCipherCoreWrapper;
use ctr::cipher::{InnerIvInit, KeyInit, StreamCipher};
use ctr::flavors::Ctr32LE;
use polyval::Polyval;
use polyval::universal_hash::UniversalHash;

/// AES-256 in counter mode. Each of its numbered pads may cover one message only.
pub struct PadKey(Aes256Enc);

impl PadKey {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(Aes256Enc::new(key.into()))
    }

    /// Adds a pad, or removes it.
    pub fn apply(&self, number: u32, bytes: &mut [u8]) {
        let start = (u128::from(number) << 32).to_le_bytes();
        let core = CtrCore::<_, Ctr32LE>::inner_iv_init(&self.0, &start.into());
        StreamCipherCoreWrapper::from_core(core).apply_keystream(bytes);
    }
}

/// POLYVAL. The sum of two messages' XOR is the XOR of their sums.
///
/// It is sound only among messages of one length, and against one who has seen none of its sums.
pub struct SumKey(Polyval);

impl SumKey {
    /// The key for 16 random bytes.
    pub fn new(secret: [u8; 16]) -> Self {
        Self(Polyval::new(&secret.into()))
    }

    /// The checksum of `bytes`.
    pub fn sum(&self, bytes: &[u8]) -> u128 {
        let mut state = self.0.clone();
        state.update_padded(bytes);
        u128::from_le_bytes(state.finalize().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pads_sum_is_what_it_adds_to_a_blocks() {
        let (pads, key) = (PadKey::new(&[7; 32]), SumKey::new([9; 16]));
        let block: Vec<_> = (0..=255).cycle().take(4124).collect();
        let [mut covered, mut pad, mut other] = [block.clone(), vec![0; 4124], vec![0; 4124]];
        pads.apply(1, &mut covered);
        pads.apply(1, &mut pad);
        pads.apply(2, &mut other);
        assert_eq!(key.sum(&covered), key.sum(&block) ^ key.sum(&pad));
        assert_ne!(key.sum(&covered), key.sum(&block));
        assert!(pad.chunks(16).all(|part| other.chunks(16).all(|it| it != part)));
    }
}
