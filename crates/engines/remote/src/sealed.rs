//! Sealed values whose length says nothing, and what to say when one is not as it should be.

use caligo_crypto::{NONCE_LEN, Nonce, SealKey};
use caligo_report::{Error, Result, error};
use caligo_store::Reply;
use serde::Serialize;
use serde::de::DeserializeOwned;

const ADVICE: &str = "run `caligo check`";

pub fn altered(name: &str) -> Error {
    error!(Damaged, "{name} is damaged, or comes from another history of the vault; {ADVICE}")
}

pub fn missing(name: &str) -> Error {
    error!(Damaged, "{name} is missing; {ADVICE}")
}

/// The chance of this is below 2^-112 for each bin.
pub fn overflow() -> Error {
    error!(Damaged, "a merge found more records than can be; {ADVICE}")
}

/// Seals `value` as if it took `len` bytes.
pub fn seal_padded(key: &SealKey, place: &[u8], value: &impl Serialize, len: usize) -> Vec<u8> {
    let mut padded = vec![0; len];
    postcard::to_slice(value, &mut padded).expect("the padded length allows for any value");
    key.seal(place, &padded)
}

pub fn open_padded<T: DeserializeOwned>(key: &SealKey, place: &[u8], sealed: &[u8]) -> Option<T> {
    postcard::from_bytes(&key.open(place, sealed).ok()?).ok()
}

/// Seals the middle of `buffer`, into the form that [`SealKey::seal`] gives.
pub fn seal_within(key: &SealKey, nonce: Nonce, place: &[u8], buffer: &mut [u8]) {
    buffer[..NONCE_LEN].copy_from_slice(&nonce.0);
    key.seal_in_place(nonce, place, &mut buffer[NONCE_LEN..]);
}

pub fn open_within<'a>(key: &SealKey, place: &[u8], buffer: &'a mut [u8]) -> Option<&'a mut [u8]> {
    let (nonce, rest) = buffer.split_first_chunk_mut()?;
    key.open_in_place(Nonce(*nonce), place, rest).ok()
}

/// A blob that must be there, with this length.
pub fn whole(name: &str, found: Option<Vec<u8>>, len: usize) -> Result<Vec<u8>> {
    Some(found.ok_or_else(|| missing(name))?)
        .filter(|it| it.len() == len)
        .ok_or_else(|| altered(name))
}

pub fn nonsense() -> Error {
    error!(Damaged, "the store's reply does not fit the request")
}

pub fn replies<const N: usize>(replies: Vec<Reply>) -> Result<[Reply; N]> {
    replies.try_into().map_err(|_| nonsense())
}
