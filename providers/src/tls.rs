//! What every TLS connection rests on.

use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use std::error::Error;

/// Chooses the process's cryptography. Calling it again does nothing.
pub fn install() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without further tools")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Trusts the certificates in the file `authority`, else the system's.
pub fn client(authority: Option<&str>) -> Result<ClientConfig, Box<dyn Error>> {
    install();
    #[expect(deprecated, reason = "the provider that was just installed")]
    let builder = ClientConfig::builder();
    let Some(file) = authority else { return Ok(builder.with_platform_verifier()?.with_no_client_auth()) };
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it has none in PEM".into());
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}
