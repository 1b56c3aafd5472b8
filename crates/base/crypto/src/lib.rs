//! Typed keys, sealing, a PRF and a keyed permutation. No primitive is implemented here.
//!
//! Every key is derived from a [`MasterKey`] for one named purpose. A nonce is random, unless the
//! caller brings its own.

mod bound;
mod master;
mod onion;
mod passphrase;
mod prf;
mod seal;
mod typed;
mod value;

pub use bound::fullest_bin;
pub use master::MasterKey;
pub use onion::{PadKey, SumKey};
pub use passphrase::{Passphrase, Stretching};
pub use prf::{Digest, PrfKey};
pub use seal::{Forged, NONCE_LEN, Nonce, SEAL_OVERHEAD, SealKey, TAG_LEN};
pub use typed::{from_typed_base32, to_typed_base32};

/// Bytes from the system's generator.
///
/// # Panics
/// If the system has no randomness: nothing can safely go on then.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives no random bytes");
    bytes
}

/// A name for a temporary file that no other will have.
pub fn unique_name() -> String {
    hex(&random::<16>())
}

/// An unkeyed hash, to tell accidents from wrong keys. It authenticates nothing.
pub fn checksum(bytes: &[u8]) -> [u8; 32] {
    blake3::hash(bytes).into()
}

/// A small file that is not sealed: `magic`, `body`, and the checksum of both.
pub fn frame_file(magic: &[u8], body: &[u8]) -> zeroize::Zeroizing<Vec<u8>> {
    let sum = blake3::Hasher::new().update(magic).update(body).finalize();
    [magic, body, sum.as_bytes()].concat().into()
}

/// The body of what [`frame_file`] made, if that is whole.
pub fn file_body<'a>(magic: &[u8], file: &'a [u8]) -> Option<&'a [u8]> {
    let (framed, _) = file.split_last_chunk().filter(|(framed, sum)| checksum(framed) == **sum)?;
    framed.strip_prefix(magic)
}

/// Whether `file` is whole, and has another number where `magic` ends in ` 1\n`.
pub fn is_other_version(magic: &[u8], file: &[u8]) -> bool {
    let name = magic.strip_suffix(b"1\n").expect("a magic ends in its version");
    file_body(name, file).is_some() && !file.starts_with(magic)
}

/// The first bytes of a digest.
pub fn shorten<const N: usize>(digest: &Digest) -> [u8; N] {
    const { assert!(N <= size_of::<Digest>()) };
    std::array::from_fn(|at| digest[at])
}

/// Lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(bytes)
}
