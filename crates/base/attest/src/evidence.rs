//! What a node shows, and what it must prove.

use std::time::SystemTime;

use caligo_report::{Result, fail};
use serde::{Deserialize, Serialize};

use crate::product::{AMD, Product};
use crate::report::Report;
use crate::{Measurement, chain};

/// A report, and the certificates that lead from its signature to AMD.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    /// As the firmware wrote it.
    pub report: Vec<u8>,
    /// DER, in any order: at most 16, of at most 4,096 bytes each. Spare ones do no harm.
    pub certificates: Vec<Vec<u8>>,
}

/// What a report must say.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// What the guest must have been launched with.
    pub measurement: Measurement,
    /// What the guest must have put in the report, such as a hash of its TLS key. A report has no
    /// date, so it is only as fresh as this.
    pub binding: [u8; 64],
}

/// Evidence that passed every check. Only [`Evidence::verify`] makes one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attested {
    /// Whether the host is kept from reading the guest's encrypted memory, and so from seeing which
    /// parts of it change. Whether that is required is for the caller to decide.
    pub hides_ciphertext: bool,
}

/// What a report says of itself. Anyone can forge it.
#[derive(Clone, Copy, Debug)]
pub struct Claims {
    /// What the guest was launched with.
    pub measurement: Measurement,
    /// See [`Attested::hides_ciphertext`].
    pub hides_ciphertext: bool,
    /// Whether the host may read and write the guest's memory in the clear.
    pub allows_debug: bool,
}

impl Evidence {
    /// Checks that an AMD processor made the report, for a guest that is closed to its host and is
    /// the one `expected`. Every refusal has the kind `NotAllowed`, and names its cause.
    pub fn verify(&self, expected: &Expected, now: SystemTime) -> Result<Attested> {
        self.verify_under(AMD, expected, now)
    }

    /// Reads the report without verifying it, so that a node can describe itself.
    pub fn claims(&self) -> Result<Claims> {
        let report = Report::parse(&self.report)?;
        Ok(Claims {
            measurement: report.measurement(),
            hides_ciphertext: report.hides_ciphertext(),
            allows_debug: report.allows_debug(),
        })
    }

    pub(crate) fn verify_under(
        &self,
        products: &[Product],
        expected: &Expected,
        now: SystemTime,
    ) -> Result<Attested> {
        let report = Report::parse(&self.report)?;
        chain::authenticate(report, &self.certificates, products, now)?;
        check_guest(report, expected)?;
        Ok(Attested { hides_ciphertext: report.hides_ciphertext() })
    }
}

fn check_guest(report: Report, expected: &Expected) -> Result<()> {
    if report.allows_debug() {
        fail!(
            NotAllowed,
            "the guest's policy allows debugging, so its host can read its memory; launch it \
             without the DEBUG bit"
        )
    }
    if report.allows_migration_agent() {
        fail!(
            NotAllowed,
            "the guest's policy allows a migration agent, which could copy its memory out; launch \
             it without the MIGRATE_MA bit"
        )
    }
    if !report.guest_asked() {
        fail!(
            NotAllowed,
            "the attestation report has no guest's privilege level (VMPL), so the host asked for \
             it; do not trust this node"
        )
    }
    if report.measurement() != expected.measurement {
        fail!(
            NotAllowed,
            "the guest's measurement is {}, not {}; launch the expected image, or pin the \
             measurement that you compute from the new one",
            report.measurement(),
            expected.measurement
        )
    }
    if report.binding() != expected.binding {
        fail!(
            NotAllowed,
            "the attestation report is bound to another key, so it may be copied from another \
             node; do not trust this one"
        )
    }
    Ok(())
}

#[cfg(test)]
mod tests;
