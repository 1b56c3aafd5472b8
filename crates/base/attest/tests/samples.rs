//! Reports from real Milan processors, under AMD's real root.
//!
//! `CALIGO_SNP_SAMPLES` names a folder with `report_milan.hex`, `vcek_milan.der` and
//! `cert_chain_milan` from `tests/certs_data` of github.com/virtee/sev, and `attestation.bin` and
//! `vcek.testcer` from `verify/testdata` of github.com/google/go-sev-guest.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caligo_attest::{Attested, Evidence, Expected, Measurement, read_certificates};
use caligo_report::{ErrorKind, Result};
use data_encoding::HEXLOWER_PERMISSIVE;

/// 2023-04-03T19:23:43Z and 2030-04-03T19:23:43Z, the dates of `vcek_milan.der`.
const VCEK_FIRST: u64 = 1_680_549_823;
const VCEK_LAST: u64 = 1_901_474_623;
/// The start of 2026.
const NOW: u64 = 1_767_225_600;

fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

fn sample(name: &str) -> Vec<u8> {
    let folder = std::env::var_os("CALIGO_SNP_SAMPLES").expect("CALIGO_SNP_SAMPLES is not set");
    let path = Path::new(&folder).join(name);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The evidence, and the expectation that it meets.
fn load(report: Vec<u8>, vcek: &str) -> (Evidence, Expected) {
    let files = [vcek, "cert_chain_milan"].map(|name| read_certificates(&sample(name)).unwrap());
    let expected = Expected {
        measurement: Measurement(report[0x90..0xc0].try_into().unwrap()),
        binding: report[0x50..0x90].try_into().unwrap(),
    };
    (Evidence { report, certificates: files.concat() }, expected)
}

fn milan(vcek: &str) -> (Evidence, Expected) {
    load(HEXLOWER_PERMISSIVE.decode(sample("report_milan.hex").trim_ascii()).unwrap(), vcek)
}

#[track_caller]
fn assert_refused(outcome: Result<Attested>, cause: &str) {
    let error = outcome.expect_err(cause);
    assert_eq!(error.kind(), ErrorKind::NotAllowed);
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
#[ignore = "needs AMD's sample reports in CALIGO_SNP_SAMPLES"]
fn a_real_report_verifies_while_its_vcek_is_valid() {
    let (evidence, expected) = milan("vcek_milan.der");
    let verify = |now| evidence.verify(&expected, now);
    for seconds in [VCEK_FIRST, NOW, VCEK_LAST] {
        assert!(!verify(at(seconds)).unwrap().hides_ciphertext);
    }
    assert_refused(verify(at(VCEK_LAST + 1)), "VCEK certificate expired at 2030-04-03");
    assert_refused(verify(at(VCEK_FIRST - 1)), "VCEK certificate is not valid before 2023-04-03");
    assert_refused(verify(UNIX_EPOCH - Duration::from_secs(1)), "not valid before");

    let claims = evidence.claims().unwrap();
    assert_eq!(claims.measurement, expected.measurement);
    assert!(!claims.allows_debug && !claims.hides_ciphertext);
}

#[test]
#[ignore = "needs AMD's sample reports in CALIGO_SNP_SAMPLES"]
fn a_real_report_is_refused_for_another_image_key_or_chip() {
    let (evidence, expected) = milan("vcek_milan.der");
    let other_image = Expected { measurement: Measurement([0; 48]), ..expected };
    assert_refused(evidence.verify(&other_image, at(NOW)), "the guest's measurement is");
    let other_key = Expected { binding: [0; 64], ..expected };
    assert_refused(evidence.verify(&other_key, at(NOW)), "bound to another key");
    assert_refused(milan("vcek.testcer").0.verify(&expected, at(NOW)), "for another chip");
}

#[test]
#[ignore = "needs AMD's sample reports in CALIGO_SNP_SAMPLES"]
fn no_bit_of_real_evidence_can_be_flipped() {
    let (sound, expected) = milan("vcek_milan.der");
    sound.verify(&expected, at(NOW)).unwrap();
    let parts = [vec![sound.report], sound.certificates].concat();
    for part in 0..parts.len() {
        for bit in 0..parts[part].len() * 8 {
            let mut parts = parts.clone();
            parts[part][bit / 8] ^= 1 << (bit % 8);
            let evidence = Evidence { report: parts.remove(0), certificates: parts };
            let refusal = evidence.verify(&expected, at(NOW)).err().map(|error| error.kind());
            assert_eq!(refusal, Some(ErrorKind::NotAllowed), "part {part}, bit {bit}");
        }
    }
}

#[test]
#[ignore = "needs AMD's sample reports in CALIGO_SNP_SAMPLES"]
fn a_real_debug_report_is_refused_for_that_alone() {
    let (mut evidence, expected) = load(sample("attestation.bin"), "vcek.testcer");
    assert!(evidence.claims().unwrap().allows_debug);
    assert_refused(evidence.verify(&expected, at(NOW)), "allows debugging");
    // The signature is checked before the policy, so above it had passed.
    evidence.report[0x10] ^= 1;
    assert_refused(evidence.verify(&expected, at(NOW)), "signature does not verify");
}
