//! The operator's credential.

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use maestro_channels::secret;
use maestro_config::Env;
use std::io::Write;
use std::path::Path;

const VARIABLE: &str = "MAESTRO_ADMIN_TOKEN";
const FILE: &str = "admin-token";

type Refusal = (StatusCode, [(HeaderName, &'static str); 1], &'static str);

#[derive(Clone)]
pub struct AdminToken(String);

impl AdminToken {
    /// The variable's value, else the token that is kept in `data_dir`, which the first start makes.
    pub fn load(env: &Env, data_dir: &Path) -> Result<Self> {
        let (token, source) = match env.get(VARIABLE) {
            Some(token) => (token, VARIABLE.into()),
            None => {
                let path = data_dir.join(FILE);
                let token =
                    kept(data_dir, &path).with_context(|| format!("cannot keep {}", path.display()))?;
                tracing::info!("the admin token is in {}, since {VARIABLE} is not set", path.display());
                (token, path.display().to_string())
            }
        };
        ensure!(!token.trim().is_empty(), "{source} is blank; give it a token, or remove it");
        Ok(Self(token.trim().into()))
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given {
            Some((scheme, token))
                if scheme.eq_ignore_ascii_case("bearer") && secret::matches(&self.0, token.trim()) =>
            {
                Ok(())
            }
            _ => Err((
                StatusCode::UNAUTHORIZED,
                [(header::WWW_AUTHENTICATE, "Bearer")],
                "send `Authorization: Bearer` with MAESTRO_ADMIN_TOKEN, or the data folder's admin-token\n",
            )),
        }
    }
}

fn kept(data_dir: &Path, path: &Path) -> std::io::Result<String> {
    if !path.exists() {
        // It is made for its owner alone, and appears whole. If another start was quicker, that token stands.
        let mut file = tempfile::NamedTempFile::new_in(data_dir)?;
        writeln!(file, "{}", secret::random_token())?;
        file.as_file().sync_all()?;
        _ = file.persist_noclobber(path);
    }
    std::fs::read_to_string(path)
}
