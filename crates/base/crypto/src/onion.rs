//! Pads that can be added and removed in any order, and a checksum that commutes with them.

use aes::Aes256Enc;
use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ctr::CtrCore;
use ctr::cipher::StreamCipherCoreWrapper;
use ctr::cipher::{InnerIvInit, KeyInit, StreamCipher};
use ctr::flavors::Ctr32LE;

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

/// GHASH, for messages of one length. The sum of two messages' XOR is the XOR of their sums.
///
/// It is sound only against one who has seen none of its sums.
pub struct SumKey {
    key: LessSafeKey,
    len: usize,
    /// GMAC's mask and its term for the length, without which it is linear.
    tag_of_zeros: u128,
}

/// The library has its fast GHASH only within GMAC. No tag leaves this module, so the nonce is fixed.
fn tag(key: &LessSafeKey, bytes: &[u8]) -> u128 {
    let nonce = Nonce::assume_unique_for_key([0; NONCE_LEN]);
    let tag = key.seal_in_place_separate_tag(nonce, Aad::from(bytes), &mut []);
    u128::from_le_bytes(tag.expect("it fits").as_ref().try_into().expect("a tag has 16 bytes"))
}

impl SumKey {
    /// The key for 16 random bytes, and messages of `len` bytes.
    pub fn new(secret: [u8; 16], len: usize) -> Self {
        let key =
            LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &secret).expect("it has 16 bytes"));
        Self { tag_of_zeros: tag(&key, &vec![0; len]), key, len }
    }

    /// The checksum of `bytes`.
    pub fn sum(&self, bytes: &[u8]) -> u128 {
        assert_eq!(bytes.len(), self.len, "a checksum is for one length");
        tag(&self.key, bytes) ^ self.tag_of_zeros
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pads_sum_is_what_it_adds_to_a_blocks() {
        let (pads, key) = (PadKey::new(&[7; 32]), SumKey::new([9; 16], 4124));
        let block: Vec<_> = (0..=255).cycle().take(4124).collect();
        let [mut covered, mut pad, mut other] = [block.clone(), vec![0; 4124], vec![0; 4124]];
        pads.apply(1, &mut covered);
        pads.apply(1, &mut pad);
        pads.apply(2, &mut other);
        assert_eq!(key.sum(&covered), key.sum(&block) ^ key.sum(&pad));
        assert_ne!(key.sum(&covered), key.sum(&block));
        assert_ne!(key.sum(&block), SumKey::new([8; 16], 4124).sum(&block));
        assert!(pad.chunks(16).all(|part| other.chunks(16).all(|it| it != part)));
    }
}
