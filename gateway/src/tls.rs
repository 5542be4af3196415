//! The daemon's own certificate.

use crate::startup::BadConfiguration;
use anyhow::Result;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;

#[derive(clap::Args)]
pub struct Files {
    /// Serve HTTPS with this certificate chain, in PEM. A reload reads it again
    #[arg(long, env = "MAESTRO_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "MAESTRO_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Files {
    pub fn load(&self) -> Result<Option<TlsAcceptor>> {
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        let unfit =
            |file: &Path, cause: String| BadConfiguration(format!("cannot use {}: {cause}", file.display()));
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unfit(cert, error.to_string()))?;
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unfit(key, error.to_string()))?;
        #[expect(deprecated, reason = "the provider that `main` installs")]
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, private);
        let config = config.map_err(|error| unfit(cert, format!("with {}, {error}", key.display())))?;
        Ok(Some(Arc::new(config).into()))
    }
}
