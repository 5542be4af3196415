//! The address by which a browser reached the daemon, directly or through a proxy.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use maestro_channels::OverTls;
use std::convert::Infallible;
use std::fmt;

/// Any client can choose it, so it proves nothing.
pub struct Origin {
    pub is_secure: bool,
    host: String,
}

impl<S: Sync> FromRequestParts<S> for Origin {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        // Each further proxy adds to the end.
        let first = |name: &str| request.headers.get(name)?.to_str().ok()?.split(',').next();
        Ok(Self {
            is_secure: request.extensions.get::<OverTls>().is_some()
                || first("x-forwarded-proto") == Some("https"),
            host: first("x-forwarded-host").or(first("host")).unwrap_or_default().into(),
        })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_secure { "https" } else { "http" }, self.host)
    }
}
