//! AMD's product lines: the root of each, and how its VCEK certificates describe a chip
//! (publication 57230).

use caligo_report::{Result, fail};
use x509_cert::der::Decode;
use x509_cert::der::oid::ObjectIdentifier;

use crate::certificate::Certificate;
use crate::report::Report;

const BOOT_LOADER: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.1");
const TEE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.2");
const SNP: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.3");
const MICROCODE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.8");
const FMC: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.3.9");
const HARDWARE_ID: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.3704.1.4");

/// The processors under one of AMD's roots.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub(crate) name: &'a str,
    /// The SHA-384 of the root's SubjectPublicKeyInfo. To compute it from AMD's certificate:
    /// `openssl x509 -in ark.pem -noout -pubkey | openssl pkey -pubin -outform der | sha384sum`
    pub(crate) root: &'a str,
    /// For each firmware level: its name, its extension in a VCEK, and its byte in a report's TCB.
    pub(crate) levels: &'a [(&'a str, ObjectIdentifier, usize)],
    pub(crate) chip_id_len: usize,
}

pub(crate) const MILAN: Product = Product {
    name: "Milan",
    root: "1249f67f15cf229a4069195e1a9ce537d1765ef706a1f4a1\
           23c36be9518786515d25ecc007f366b564d2b3f31c48082e",
    levels: &[
        ("boot loader", BOOT_LOADER, 0),
        ("TEE", TEE, 1),
        ("SNP", SNP, 6),
        ("microcode", MICROCODE, 7),
    ],
    chip_id_len: 64,
};

pub(crate) const GENOA: Product = Product {
    name: "Genoa",
    root: "32ab53a6ce5ec14926207396e5c475ae768a6a9831b7e860\
           b5acf2e1c1dff222bc5a8bfc43eb5e06393189c1f246d880",
    ..MILAN
};

pub(crate) const TURIN: Product = Product {
    name: "Turin",
    root: "3475f08a9727f8ac9a1deaea5f2a2097aa59d64d05c2a678\
           c229c873e6359d3a6926287a2a22cd5f88a385e333a2fcc5",
    levels: &[
        ("FMC", FMC, 0),
        ("boot loader", BOOT_LOADER, 1),
        ("TEE", TEE, 2),
        ("SNP", SNP, 3),
        ("microcode", MICROCODE, 7),
    ],
    chip_id_len: 8,
};

pub(crate) const AMD: &[Product] = &[MILAN, GENOA, TURIN];

impl Product<'_> {
    /// Refuses a certificate that is not for the chip that `report` names.
    pub(crate) fn check_chip(&self, vcek: &Certificate, report: Report) -> Result<()> {
        // Needed even if the report names no chip: a VLEK has the same root, and no such extension.
        let Some(id) = vcek.extension(HARDWARE_ID).filter(|id| id.len() == self.chip_id_len) else {
            fail!(
                NotAllowed,
                "the last certificate of the chain names no {} chip, so it is no VCEK; give the \
                 node the VCEK of its chip, from AMD's key distribution service",
                self.name
            )
        };
        let padded = id.iter().copied().chain(std::iter::repeat(0)).take(64);
        if report.chip_id().is_some_and(|reported| !padded.eq(reported)) {
            fail!(
                NotAllowed,
                "the VCEK certificate is for another chip than the attestation report; give the \
                 node the VCEK of its chip, from AMD's key distribution service"
            )
        }
        Ok(())
    }

    /// Refuses a certificate that is not for the firmware that `report` names.
    pub(crate) fn check_tcb(&self, vcek: &Certificate, report: Report) -> Result<()> {
        for &(name, extension, byte) in self.levels {
            let certified = vcek.extension(extension).and_then(|der| u8::from_der(der).ok());
            let reported = report.tcb()[byte];
            if certified != Some(reported) {
                fail!(
                    NotAllowed,
                    "the VCEK certificate is for other firmware (TCB) than the attestation report: \
                     its {name} level is {}, not {reported}; give the node a new VCEK from AMD's \
                     key distribution service",
                    certified.map_or("missing".into(), |level| level.to_string())
                )
            }
        }
        Ok(())
    }
}
