//! Keyed BLAKE3, as a hash, a MAC and a source of permutations.

use zeroize::Zeroizing;

/// The output of a [`PrfKey`].
pub type Digest = [u8; 32];

/// A key for a pseudorandom function.
#[derive(Clone)]
pub struct PrfKey(Zeroizing<[u8; 32]>);

impl PrfKey {
    pub(crate) fn new(key: Zeroizing<[u8; 32]>) -> Self {
        Self(key)
    }

    /// The function's value at `input`.
    pub fn digest(&self, input: &[u8]) -> Digest {
        blake3::keyed_hash(&self.0, input).into()
    }

    /// Whether `digest` is the value at `input`, compared in constant time.
    pub fn verifies(&self, input: &[u8], digest: &Digest) -> bool {
        blake3::keyed_hash(&self.0, input) == *digest
    }

    /// Fills `bytes` from `offset` in an endless stream that `input` fixes.
    pub fn fill(&self, input: &[u8], offset: u64, bytes: &mut [u8]) {
        let mut stream = blake3::Hasher::new_keyed(&self.0).update(input).finalize_xof();
        stream.set_position(offset);
        stream.fill(bytes);
    }

    /// A uniform permutation of `0..len`, fixed by `input`. Its memory accesses show the result.
    pub fn permutation_vartime(&self, input: &[u8], len: u32) -> Vec<u32> {
        let mut stream = blake3::Hasher::new_keyed(&self.0).update(input).finalize_xof();
        let mut buffer = [0; 1024];
        let mut used = buffer.len();
        let mut next_word = || {
            if used == buffer.len() {
                stream.fill(&mut buffer);
                used = 0;
            }
            used += 4;
            u32::from_le_bytes(std::array::from_fn(|byte| buffer[used - 4 + byte]))
        };
        let mut order: Vec<u32> = (0..len).collect();
        for last in (1..len).rev() {
            // Fisher-Yates. Rejecting under a mask has no modulo bias.
            let mask = u32::MAX >> last.leading_zeros();
            let mut pick = next_word() & mask;
            while pick > last {
                pick = next_word() & mask;
            }
            order.swap(last as usize, pick as usize);
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use crate::MasterKey;

    #[test]
    fn every_permutation_is_equally_likely() {
        let key = MasterKey::from_bytes([7; 32]).prf_key("test");
        let mut seen = HashMap::<Vec<u32>, f64>::new();
        for input in 0..24_000u32 {
            *seen.entry(key.permutation_vartime(&input.to_le_bytes(), 4)).or_default() += 1.0;
        }
        let chi_square: f64 = seen.values().map(|times| (times - 1000.0).powi(2) / 1000.0).sum();
        assert_eq!(seen.len(), 24);
        // The 99.9th percentile for 23 degrees of freedom.
        assert!(chi_square < 49.7, "{chi_square}");
    }
}
