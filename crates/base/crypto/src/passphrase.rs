//! From what a person types to a key, with Argon2id.

use argon2::{Algorithm, Argon2, Params, Version};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use crate::SealKey;

/// A passphrase in Unicode form NFC, so that every keyboard types the same one.
#[derive(Clone, PartialEq, Eq)]
pub struct Passphrase(Zeroizing<String>);

impl Passphrase {
    /// Normalises `typed`.
    pub fn new(typed: &str) -> Self {
        Self(Zeroizing::new(typed.nfc().collect()))
    }

    /// Derives a key. `None` if `cost` is outside its limits.
    pub fn stretch(&self, salt: &[u8; 16], cost: Stretching) -> Option<SealKey> {
        if !cost.is_within_limits() {
            return None;
        }
        let params = Params::new(cost.memory_kib, cost.passes, cost.lanes, Some(32)).ok()?;
        let mut key = Zeroizing::new([0; 32]);
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into(self.0.as_bytes(), salt, &mut *key)
            .ok()?;
        Some(SealKey::new(key))
    }
}

/// What one guess at a passphrase costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stretching {
    /// Memory, in KiB.
    pub memory_kib: u32,
    /// Passes over that memory.
    pub passes: u32,
    /// Lanes that may run in parallel.
    pub lanes: u32,
}

impl Stretching {
    /// The second recommendation of RFC 9106, section 4.
    pub const DEFAULT: Self = Self { memory_kib: 64 << 10, passes: 3, lanes: 4 };
    /// The least that is accepted.
    pub const MIN: Self = Self { memory_kib: 8 << 10, passes: 1, lanes: 1 };
    /// The most that is accepted. Headers come from the other side, which may not exhaust us.
    pub const MAX: Self = Self { memory_kib: 1 << 20, passes: 10, lanes: 16 };

    /// Whether every parameter lies between [`MIN`](Self::MIN) and [`MAX`](Self::MAX).
    pub fn is_within_limits(self) -> bool {
        (Self::MIN.memory_kib..=Self::MAX.memory_kib).contains(&self.memory_kib)
            && (Self::MIN.passes..=Self::MAX.passes).contains(&self.passes)
            && (Self::MIN.lanes..=Self::MAX.lanes).contains(&self.lanes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composed_and_decomposed_accents_give_one_key() {
        let key = |typed| Passphrase::new(typed).stretch(&[1; 16], Stretching::MIN).unwrap();
        let sealed = key("caf\u{e9}").seal(b"", b"text");
        assert!(key("cafe\u{301}").open(b"", &sealed).is_ok());
        assert!(key("cafe").open(b"", &sealed).is_err());
    }

    #[test]
    fn a_huge_cost_is_refused_before_any_work() {
        let cost = Stretching { memory_kib: u32::MAX, ..Stretching::DEFAULT };
        assert!(Passphrase::new("x").stretch(&[1; 16], cost).is_none());
    }
}
