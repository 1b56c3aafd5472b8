//! Ties a node's TLS key to the hardware that it runs on.

use std::fmt;
use std::time::SystemTime;

use caligo_attest::{Evidence, Expected, Measurement, ask_kernel};
use caligo_crypto::checksum;
use caligo_report::{Context, Result, fail};
use caligo_wire::Address;
use serde::{Deserialize, Serialize};

/// What a node's hardware keeps from its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protection {
    /// Nothing.
    None,
    /// The contents of memory, but not which of it changes.
    EncryptedMemory,
    /// Both.
    HiddenCiphertext,
}

impl fmt::Display for Protection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LEAK: &str = "a host that reads its memory learns operations, users and which requests touch the same record, and can bypass access control";
        match self {
            Self::None => write!(formatter, "no confidential hardware: {LEAK}"),
            Self::EncryptedMemory => write!(formatter, "SEV-SNP without ciphertext hiding: {LEAK}"),
            Self::HiddenCiphertext => write!(formatter, "SEV-SNP with ciphertext hiding"),
        }
    }
}

fn binding(address: &Address) -> [u8; 64] {
    let halves = [checksum(b"caligo 1 cluster node"), address.pin()];
    halves.as_flattened().try_into().expect("two hashes")
}

/// A report that vouches for the key of the node at `address`, if this machine can give one.
pub fn own_evidence(address: &Address, certificates: &[Vec<u8>]) -> Result<Option<Evidence>> {
    let mut evidence = ask_kernel(&binding(address))?;
    evidence.iter_mut().for_each(|it| it.certificates.extend_from_slice(certificates));
    Ok(evidence)
}

/// What the evidence says, unchecked.
pub fn claimed(evidence: Option<&Evidence>) -> Protection {
    match evidence.and_then(|it| it.claims().ok()).filter(|it| !it.allows_debug) {
        Some(claims) if claims.hides_ciphertext => Protection::HiddenCiphertext,
        Some(_) => Protection::EncryptedMemory,
        None => Protection::None,
    }
}

/// Refuses a node unless its key is in the measured guest, with ciphertext hiding.
pub fn check(
    address: &Address,
    evidence: Option<&Evidence>,
    measurement: Measurement,
) -> Result<()> {
    let Some(evidence) = evidence else {
        fail!(
            NotAllowed,
            "{address} does not run under SEV-SNP, so it has no measurement to compare with the pinned one"
        );
    };
    let expected = Expected { measurement, binding: binding(address) };
    if !evidence.verify(&expected, SystemTime::now()).context(|| address)?.hides_ciphertext {
        fail!(NotAllowed, "{address} has {}", Protection::EncryptedMemory);
    }
    Ok(())
}
