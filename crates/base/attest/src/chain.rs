//! Finds the chain that vouches for a report, among certificates in any order.
//!
//! The search runs down from a pinned root, so no key is used before it is trusted.

use std::time::SystemTime;

use caligo_report::{Result, error, fail};

use crate::certificate::{Certificate, MAX_CERTIFICATE_LEN, MAX_CERTIFICATES};
use crate::product::Product;
use crate::report::Report;

const ADVICE: &str = "give the node its VCEK, ASK and ARK, from AMD's key distribution service";

/// Three certificates, each issued by the one before, of which the first is a pinned root.
struct Chain<'a> {
    product: &'a Product<'a>,
    ark: &'a Certificate<'a>,
    ask: &'a Certificate<'a>,
    vcek: &'a Certificate<'a>,
}

/// Refuses `report` unless a chip of one of `products` signed it.
pub(crate) fn authenticate(
    report: Report,
    certificates: &[Vec<u8>],
    products: &[Product],
    now: SystemTime,
) -> Result<()> {
    report.check_signing_method()?;
    let certificates = parse(certificates)?;
    let chains = find(&certificates, products)?;
    // The signature comes last. A stale or misplaced VCEK fails it too, but has a better message.
    let chains = keep(chains, |chain| chain.product.check_chip(chain.vcek, report))?;
    let chains = keep(chains, |chain| chain.product.check_tcb(chain.vcek, report))?;
    let chains = keep(chains, |chain| {
        chain.ark.check_dates("ARK", now)?;
        chain.ask.check_dates("ASK", now)?;
        chain.vcek.check_dates("VCEK", now)
    })?;
    if !chains.iter().any(|chain| report.is_signed_by(chain.vcek.key())) {
        fail!(
            NotAllowed,
            "the attestation report's signature does not verify, so it was altered or comes from \
             another chip; do not trust this node"
        )
    }
    Ok(())
}

fn parse(certificates: &[Vec<u8>]) -> Result<Vec<Certificate<'_>>> {
    match certificates.len() {
        0 => fail!(NotAllowed, "the attestation report came with no certificate chain; {ADVICE}"),
        1..=MAX_CERTIFICATES => {}
        count => fail!(
            NotAllowed,
            "the attestation report came with {count} certificates, and the limit is \
             {MAX_CERTIFICATES}; give the node only its own chain"
        ),
    }
    let parsed: Option<_> = certificates.iter().map(|der| Certificate::parse(der)).collect();
    parsed.ok_or_else(|| {
        error!(
            NotAllowed,
            "a certificate of the chain is malformed or over {MAX_CERTIFICATE_LEN} bytes; {ADVICE}"
        )
    })
}

/// Every chain there is, and at least one. A host's stale VCEK may lie beside a user's fresh one.
fn find<'a>(all: &'a [Certificate], products: &'a [Product]) -> Result<Vec<Chain<'a>>> {
    let pinned = |ark: &'a Certificate| {
        let hash = ark.key_hash()?;
        Some((products.iter().find(|product| product.root == hash)?, ark))
    };
    let roots: Vec<_> = all.iter().filter_map(pinned).collect();
    if roots.is_empty() && all.iter().any(Certificate::is_self_issued) {
        let names: Vec<_> = products.iter().map(|product| product.name).collect();
        fail!(
            NotAllowed,
            "the root certificate is not one of AMD's that this release knows ({}); do not trust \
             this node, or update Caligo if its processor is newer",
            names.join(", ")
        )
    }

    let issued_by = |parent: &'a Certificate| {
        all.iter().filter(move |child| child.key() != parent.key() && parent.issued(child))
    };
    let mut chains = Vec::new();
    let mut missing = "ARK";
    // The pin covers only the key. The root's own signature covers its dates.
    for (product, ark) in roots.into_iter().filter(|(_, ark)| ark.issued(ark)) {
        if missing == "ARK" {
            missing = "ASK";
        }
        for ask in issued_by(ark) {
            missing = "VCEK";
            chains.extend(issued_by(ask).map(|vcek| Chain { product, ark, ask, vcek }));
        }
    }
    if chains.is_empty() {
        fail!(NotAllowed, "the certificate chain has no {missing} that AMD signed; {ADVICE}")
    }
    Ok(chains)
}

/// The chains that pass `check`, or the first refusal if none does.
fn keep(chains: Vec<Chain>, check: impl Fn(&Chain) -> Result<()>) -> Result<Vec<Chain>> {
    let (mut passed, mut refusals) = (Vec::new(), Vec::new());
    for chain in chains {
        match check(&chain) {
            Ok(()) => passed.push(chain),
            Err(refusal) => refusals.push(refusal),
        }
    }
    match refusals.into_iter().next() {
        Some(refusal) if passed.is_empty() => Err(refusal),
        _ => Ok(passed),
    }
}
