//! One X.509 certificate, as far as AMD's chains need it.

use std::time::SystemTime;

use aws_lc_rs::digest::{SHA384, digest};
use aws_lc_rs::signature::{RSA_PSS_2048_8192_SHA384, UnparsedPublicKey};
use caligo_report::{Result, fail};
use data_encoding::HEXLOWER;
use x509_cert::TbsCertificate;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{AnyRef, Decode, Encode, Reader, SliceReader};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage};

/// A chain has three. The rest is room for spares, and bounds the search for a chain.
pub(crate) const MAX_CERTIFICATES: usize = 16;
/// AMD's are under 2,000 bytes.
pub(crate) const MAX_CERTIFICATE_LEN: usize = 4096;

/// A well-formed certificate. Nothing it says has been verified.
pub(crate) struct Certificate<'a> {
    parsed: x509_cert::Certificate,
    /// As received, since encoding `parsed` again need not give the bytes that were signed.
    signed: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub(crate) fn parse(der: &'a [u8]) -> Option<Self> {
        if der.len() > MAX_CERTIFICATE_LEN {
            return None;
        }
        let parsed = x509_cert::Certificate::from_der(der).ok()?;
        let signed =
            SliceReader::new(AnyRef::from_der(der).ok()?.value()).ok()?.tlv_bytes().ok()?;
        // RFC 5280, 4.1.1.2: the outer copy is not signed.
        let agrees = parsed.signature_algorithm() == parsed.tbs_certificate().signature();
        agrees.then_some(Self { parsed, signed })
    }

    pub(crate) fn key(&self) -> &[u8] {
        self.body().subject_public_key_info().subject_public_key.raw_bytes()
    }

    /// The form in which roots are pinned.
    pub(crate) fn key_hash(&self) -> Option<String> {
        let info = self.body().subject_public_key_info().to_der().ok()?;
        Some(HEXLOWER.encode(digest(&SHA384, &info).as_ref()))
    }

    pub(crate) fn extension(&self, id: ObjectIdentifier) -> Option<&[u8]> {
        self.extensions().find(|it| it.extn_id == id).map(|it| it.extn_value.as_bytes())
    }

    pub(crate) fn is_self_issued(&self) -> bool {
        self.body().issuer() == self.body().subject()
    }

    /// Whether this certificate may issue others, and has issued `child`. The algorithm is AMD's,
    /// whichever one `child` names.
    pub(crate) fn issued(&self, child: &Certificate) -> bool {
        let key = UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA384, self.key());
        let signature = child.parsed.signature().as_bytes();
        child.body().issuer() == self.body().subject()
            && self.may_issue()
            && child.is_understood()
            && signature.is_some_and(|signature| key.verify(child.signed, signature).is_ok())
    }

    /// `role` is what messages call this certificate.
    pub(crate) fn check_dates(&self, role: &str, now: SystemTime) -> Result<()> {
        let (first, last) = (self.body().validity().not_before, self.body().validity().not_after);
        if now < first.to_system_time() {
            fail!(
                NotAllowed,
                "the {role} certificate is not valid before {first}; check this machine's clock"
            )
        }
        if now > last.to_system_time() {
            fail!(
                NotAllowed,
                "the {role} certificate expired at {last}; check this machine's clock, or give the \
                 node a new one from AMD's key distribution service"
            )
        }
        Ok(())
    }

    fn may_issue(&self) -> bool {
        let constraints = self.body().get_extension::<BasicConstraints>();
        let usage = self.body().get_extension::<KeyUsage>();
        matches!(constraints, Ok(Some((_, constraints))) if constraints.ca)
            && usage.is_ok_and(|usage| usage.is_none_or(|(_, usage)| usage.key_cert_sign()))
    }

    /// RFC 5280, 4.2: an unknown critical extension may restrict the key in any way.
    fn is_understood(&self) -> bool {
        let known = [BasicConstraints::OID, KeyUsage::OID];
        self.extensions().all(|it| !it.critical || known.contains(&it.extn_id))
    }

    fn extensions(&self) -> impl Iterator<Item = &Extension> {
        self.body().extensions().into_iter().flatten()
    }

    fn body(&self) -> &TbsCertificate {
        self.parsed.tbs_certificate()
    }
}
