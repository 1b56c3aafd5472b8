//! AMD SEV-SNP attestation
