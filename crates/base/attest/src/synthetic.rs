//! A made-up machine under a made-up root, for tests. It spells out its own offsets and extension
//! numbers, so that a slip in the real ones shows.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA384, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PSS_SHA384, RsaKeyPair,
};
use caligo_report::Result;
use data_encoding::HEXLOWER;
use x509_cert::der::Encode;
use x509_cert::der::oid::ObjectIdentifier;

use crate::product::{MILAN, Product, TURIN};
use crate::{Attested, Evidence, Expected, Measurement};

pub(crate) const EXPECTED: Expected =
    Expected { measurement: Measurement([0x4d; 48]), binding: [0x62; 64] };

pub(crate) const CONSTRAINTS: &str = "2.5.29.19";
pub(crate) const USAGE: &str = "2.5.29.15";
pub(crate) const HARDWARE_ID: &str = "1.3.6.1.4.1.3704.1.4";

/// Those of the root, the signing key and a stranger.
pub(crate) static RSA_KEYS: LazyLock<[RsaKeyPair; 3]> =
    LazyLock::new(|| std::array::from_fn(|_| RsaKeyPair::generate(KeySize::Rsa2048).unwrap()));

/// The start of 2026.
pub(crate) fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600)
}

/// A certificate before it is signed.
#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) subject: &'static str,
    pub(crate) key_info: Vec<u8>,
    pub(crate) issuer: &'static str,
    pub(crate) signer: &'static RsaKeyPair,
    /// Valid from the start of the first year of this century to the start of the second.
    pub(crate) years: [u8; 2],
    /// The id, whether it is critical, and the value.
    pub(crate) extensions: Vec<(String, bool, Vec<u8>)>,
}

impl Draft {
    pub(crate) fn authority(subject: &'static str, key: &RsaKeyPair) -> Self {
        Self {
            subject,
            key_info: key.public_key().as_der().unwrap().as_ref().to_vec(),
            issuer: "ARK",
            signer: &RSA_KEYS[0],
            years: [20, 45],
            extensions: vec![
                (CONSTRAINTS.into(), true, sequence(&[tagged(0x01, &[0xff])])),
                (USAGE.into(), true, tagged(0x03, &[2, 0x04])),
            ],
        }
    }

    /// Replaces or adds an extension that is not critical.
    pub(crate) fn set(&mut self, id: &str, value: &[u8]) {
        self.remove(id);
        self.extensions.push((id.into(), false, value.to_vec()));
    }

    pub(crate) fn set_level(&mut self, number: u8, level: u8) {
        self.set(&format!("1.3.6.1.4.1.3704.1.3.{number}"), &level.to_der().unwrap());
    }

    pub(crate) fn remove(&mut self, id: &str) {
        self.extensions.retain(|(other, ..)| other != id);
    }

    pub(crate) fn sign(&self) -> Vec<u8> {
        let algorithm = sequence(&[oid("1.2.840.113549.1.1.10")]);
        let name = |name: &str| {
            sequence(&[tagged(0x31, &sequence(&[oid("2.5.4.3"), tagged(0x0c, name.as_bytes())]))])
        };
        let extension = |(id, critical, value): &(String, bool, Vec<u8>)| {
            let critical = if *critical { tagged(0x01, &[0xff]) } else { Vec::new() };
            sequence(&[oid(id), critical, tagged(0x04, value)])
        };
        let body = sequence(&[
            tagged(0xa0, &tagged(0x02, &[2])),
            tagged(0x02, &[0]),
            algorithm.clone(),
            name(self.issuer),
            sequence(&self.years.map(|year| tagged(0x17, format!("{year}0101000000Z").as_bytes()))),
            name(self.subject),
            self.key_info.clone(),
            tagged(0xa3, &sequence(&self.extensions.iter().map(extension).collect::<Vec<_>>())),
        ]);
        // A bit string starts with its count of unused bits.
        let mut bits = vec![0; 1 + self.signer.public_modulus_len()];
        self.signer.sign(&RSA_PSS_SHA384, &SystemRandom::new(), &body, &mut bits[1..]).unwrap();
        sequence(&[body, algorithm, tagged(0x03, &bits)])
    }
}

/// Yields evidence that verifies, until a test changes something.
pub(crate) struct Machine {
    pub(crate) ark: Draft,
    pub(crate) ask: Draft,
    pub(crate) vcek: Draft,
    /// The part that is signed.
    pub(crate) report: [u8; 0x2a0],
    pub(crate) key: EcdsaKeyPair,
    product: Product<'static>,
    root: String,
}

impl Machine {
    pub(crate) fn milan() -> Self {
        Self::new(MILAN, &[0xc1; 64], [3, 4, 0, 0, 0, 0, 8, 209])
    }

    pub(crate) fn turin() -> Self {
        let mut machine = Self::new(TURIN, &[0xc1; 8], [1, 3, 4, 8, 0, 0, 0, 209]);
        machine.vcek.set_level(9, 1);
        machine
    }

    fn new(product: Product<'static>, chip: &[u8], tcb: [u8; 8]) -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P384_SHA384_FIXED_SIGNING).unwrap();
        let ark = Draft::authority("ARK", &RSA_KEYS[0]);
        let ask = Draft::authority("ASK", &RSA_KEYS[1]);
        let mut vcek = Draft {
            subject: "VCEK",
            key_info: key.public_key().as_der().unwrap().as_ref().to_vec(),
            issuer: "ASK",
            signer: &RSA_KEYS[1],
            years: [23, 30],
            extensions: Vec::new(),
        };
        vcek.set(HARDWARE_ID, chip);
        for (number, level) in [(1, 3), (2, 4), (3, 8), (8, 209)] {
            vcek.set_level(number, level);
        }
        let mut report = [0; 0x2a0];
        for (offset, value) in [
            (0x000, &[3][..]),
            (0x008, &[0, 0, 3]),
            (0x034, &[1]),
            (0x050, &EXPECTED.binding),
            (0x090, &EXPECTED.measurement.0),
            (0x180, &tcb),
            (0x1a0, chip),
        ] {
            report[offset..][..value.len()].copy_from_slice(value);
        }
        let root = HEXLOWER.encode(digest(&SHA384, &ark.key_info).as_ref());
        Self { ark, ask, vcek, report, key, product, root }
    }

    pub(crate) fn certificates(&self) -> Vec<Vec<u8>> {
        vec![self.ark.sign(), self.ask.sign(), self.vcek.sign()]
    }

    pub(crate) fn evidence(&self) -> Evidence {
        let signature = self.key.sign(&SystemRandom::new(), &self.report).unwrap();
        let mut report = self.report.to_vec();
        for scalar in signature.as_ref().chunks(48) {
            report.extend(scalar.iter().rev().chain(&[0; 24]));
        }
        report.resize(1184, 0);
        Evidence { report, certificates: self.certificates() }
    }

    /// Verifies with the made-up root in the place of AMD's.
    pub(crate) fn verify(&self, evidence: &Evidence) -> Result<Attested> {
        evidence.verify_under(&[Product { root: &self.root, ..self.product }], &EXPECTED, now())
    }
}

/// A host's certificate table.
pub(crate) fn table(contents: &[Vec<u8>]) -> Vec<u8> {
    let mut table = Vec::new();
    let mut offset = 24 * (contents.len() + 1);
    for content in contents {
        table.extend([0x1d; 16]);
        table.extend([offset as u32, content.len() as u32].map(u32::to_le_bytes).concat());
        offset += content.len();
    }
    [table, vec![0; 24], contents.concat()].concat()
}

/// Every truncation of `bytes` and a flipped bit in every byte, each with a description.
pub(crate) fn damaged(bytes: &[u8]) -> impl Iterator<Item = (String, Vec<u8>)> {
    (0..bytes.len()).flat_map(|index| {
        let mut flipped = bytes.to_vec();
        flipped[index] ^= 1 << (index % 8);
        [
            (format!("cut at {index}"), bytes[..index].to_vec()),
            (format!("flip at {index}"), flipped),
        ]
    })
}

fn tagged(tag: u8, value: &[u8]) -> Vec<u8> {
    let header = match u16::try_from(value.len()).unwrap().to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&header, value].concat()
}

fn sequence(items: &[Vec<u8>]) -> Vec<u8> {
    tagged(0x30, &items.concat())
}

fn oid(id: &str) -> Vec<u8> {
    ObjectIdentifier::new_unwrap(id).to_der().unwrap()
}
