//! Ties a node's TLS key, and each connection, to the hardware that it runs on.

use std::time::SystemTime;
use std::{fmt, io};

use caligo_attest::{Expected, Measurement, ask_kernel};
use caligo_crypto::checksum;
use caligo_report::{Context, Result, fail};
use caligo_wire::{Address, Client, Responder, ServiceName};
use serde::{Deserialize, Serialize};

use crate::protocol::{Attestation, Call, Failure, decode, encode, respond};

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

type Hash = [u8; 32];

/// A report for one TLS session is of no use in another, even to a holder of the node key.
fn binding(pin: Hash, session: Hash) -> [u8; 64] {
    let halves = [pin, checksum(&[&b"caligo 1 cluster node"[..], &session].concat())];
    halves.as_flattened().try_into().expect("two hashes")
}

/// A node's side of attestation.
pub struct Witness {
    pin: Hash,
    certificates: Vec<Vec<u8>>,
    protection: Protection,
}

impl Witness {
    pub fn new(pin: Hash, certificates: Vec<Vec<u8>>) -> Result<Self> {
        let claims = ask_kernel(&binding(pin, [0; 32]))?.and_then(|it| it.claims().ok());
        let protection = match claims.filter(|it| !it.allows_debug) {
            Some(claims) if claims.hides_ciphertext => Protection::HiddenCiphertext,
            Some(_) => Protection::EncryptedMemory,
            None => Protection::None,
        };
        Ok(Self { pin, certificates, protection })
    }

    /// What the node's own report says, unchecked.
    pub fn protection(&self) -> Protection {
        self.protection
    }

    pub fn answer(&self, responder: &mut Responder<'_>) -> io::Result<()> {
        let mut evidence = ask_kernel(&binding(self.pin, responder.session()?));
        evidence
            .iter_mut()
            .flatten()
            .for_each(|it| it.certificates.extend_from_slice(&self.certificates));
        respond(responder, evidence.map_err(Failure::NotBegun), &[])
    }
}

/// With a measurement, no connection carries a request until the node at its end has attested to
/// that, and to ciphertext hiding.
pub fn client(address: Address, service: ServiceName, measurement: Option<Measurement>) -> Client {
    let (client, pin) = (Client::new(address.clone(), service), address.pin());
    let Some(measurement) = measurement else { return client };
    client.vetting(encode(&Call::Attest), move |reply, session| {
        let Some(evidence) = decode::<Result<Attestation, Failure>>(reply)?.0? else {
            fail!(NotAllowed, "{address} does not run under SEV-SNP, so it has no measurement to compare with the pinned one");
        };
        let expected = Expected { measurement, binding: binding(pin, session) };
        if !evidence.verify(&expected, SystemTime::now()).context(|| &address)?.hides_ciphertext {
            fail!(NotAllowed, "{address} has {}", Protection::EncryptedMemory);
        }
        Ok(())
    })
}
