//! TLS 1.3 with a raw public key (RFC 7250), so that no certificate is made or parsed.
//!
//! Sessions are never resumed: a ticket would tie a client's connections together.

use std::sync::Arc;

use caligo_crypto::checksum;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, ServerConfig, SignatureScheme,
};

use crate::Identity;
use crate::address::Pin;

pub fn server_config(identity: &Identity) -> Arc<ServerConfig> {
    let key = CertifiedKey::new(vec![identity.public_key().into()], identity.key.clone());
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has TLS 1.3")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.into())));
    config.send_tls13_tickets = 0;
    config.into()
}

pub fn client_config(pin: Pin) -> Arc<ClientConfig> {
    let provider = aws_lc_rs::default_provider();
    let verifier = Pinned { pin, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.enable_sni = false;
    config.resumption = Resumption::disabled();
    config.into()
}

#[derive(Debug)]
struct Pinned {
    pin: Pin,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if checksum(key) != self.pin {
            return Err(CertificateError::ApplicationVerificationFailure.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("only TLS 1.3 is spoken".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = key.as_ref().into();
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use rustls::{ClientConnection, Connection, ServerConnection};

    use super::*;

    fn pass(from: &mut Connection, to: &mut Connection) -> Result<(), Error> {
        let mut bytes = Vec::new();
        while from.wants_write() {
            from.write_tls(&mut bytes).unwrap();
        }
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            to.read_tls(&mut rest).unwrap();
            to.process_new_packets()?;
        }
        Ok(())
    }

    #[test]
    fn showing_the_pinned_key_is_no_use_without_its_secret_half() {
        let owner = Identity::random();
        let handshake = |signer: &Identity| {
            let shown = CertifiedKey::new(vec![owner.public_key().into()], signer.key.clone());
            let mut config = (*server_config(&owner)).clone();
            config.cert_resolver = Arc::new(AlwaysResolvesServerRawPublicKeys::new(shown.into()));
            let mut server = ServerConnection::new(config.into()).unwrap().into();
            let config = client_config(checksum(&owner.public_key()));
            let mut client =
                ClientConnection::new(config, Ipv4Addr::LOCALHOST.into()).unwrap().into();
            pass(&mut client, &mut server)?;
            pass(&mut server, &mut client).map(|()| client.is_handshaking())
        };
        assert_eq!(handshake(&owner), Ok(false));
        assert_eq!(handshake(&Identity::random()), Err(CertificateError::BadSignature.into()));
    }
}
