//! The vault's keys, and what they seal.

use super::{VaultError, random};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use maestro_config::{Project, trim_secret, variable_of};
use sha2::{Digest, Sha256};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use zeroize::Zeroizing;

pub const KEY_VARIABLE: &str = "MAESTRO_SECRET_KEY";
const FILE: &str = "secret-key";
const MIN_KEY_BYTES: usize = 16;
/// A sealed value is this byte, its key's id, a nonce and the ciphertext.
const FORMAT: u8 = 1;

#[derive(Clone)]
pub struct KeySource {
    /// By the environment or by systemd. The file is then not read.
    given: Option<Zeroizing<String>>,
    file: PathBuf,
}

/// The first key seals, and any may open.
pub struct Keys {
    texts: Vec<Zeroizing<String>>,
    source: String,
}

impl KeySource {
    pub fn of(project: &Project) -> Self {
        let given = project.env.variable(KEY_VARIABLE).or_else(|| project.env.credential(KEY_VARIABLE));
        Self { given: given.map(Zeroizing::new), file: project.data_dir().join(FILE) }
    }

    pub fn is_given(&self) -> bool {
        self.given.is_some()
    }

    /// Read each time, since another process may have rotated the file.
    pub fn read(&self) -> Result<Keys, VaultError> {
        let (text, source) = match &self.given {
            Some(given) => (given.clone(), KEY_VARIABLE.to_owned()),
            None => match std::fs::read_to_string(&self.file) {
                Ok(text) => (text.into(), self.file.display().to_string()),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(VaultError::Key(format!(
                        "the vault has secrets, but its key is missing; set {KEY_VARIABLE}, or restore {}",
                        self.file.display()
                    )));
                }
                Err(error) => return Err(self.unusable(error)),
            },
        };
        let texts = Vec::from_iter(
            trim_secret(&text).split([',', '\n']).map(|key| Zeroizing::new(key.trim().to_owned())),
        );
        if texts.iter().any(|key| key.len() < MIN_KEY_BYTES) {
            return Err(VaultError::Key(format!(
                "a vault key in {source} has under {MIN_KEY_BYTES} characters; `openssl rand -hex 32` makes a good one"
            )));
        }
        texts.iter().for_each(|key| super::hide(key));
        Ok(Keys { texts, source })
    }

    /// Only for an empty vault, and inside its transaction, so that one process makes the file.
    pub fn read_or_generate(&self) -> Result<Keys, VaultError> {
        if !self.is_given() && !self.file.exists() {
            self.write(&[new_key()])?;
        }
        self.read()
    }

    /// The old keys stay until [`Self::drop_old`], so a crash between the two loses nothing.
    pub fn add_new(&self, old: Keys) -> Result<Keys, VaultError> {
        self.write(&[vec![new_key()], old.texts].concat())?;
        self.read()
    }

    pub fn drop_old(&self) -> Result<(), VaultError> {
        self.write(&self.read()?.texts[..1])
    }

    fn write(&self, keys: &[Zeroizing<String>]) -> Result<(), VaultError> {
        let write = || {
            let (folder, draft) = (self.file.with_file_name(""), self.file.with_extension("new"));
            std::fs::create_dir_all(&folder)?;
            let mut file =
                std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            keys.iter().try_for_each(|key| writeln!(file, "{}", **key))?;
            file.sync_all()?;
            std::fs::rename(draft, &self.file)?;
            std::fs::File::open(folder)?.sync_all()
        };
        write().map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: std::io::Error) -> VaultError {
        VaultError::Key(format!("cannot use the vault's key file, {}: {error}", self.file.display()))
    }
}

fn new_key() -> Zeroizing<String> {
    hex::encode(random::<32>()).into()
}

fn derive(purpose: &str, key: &str) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(Sha256::new().chain_update(purpose).chain_update(key).finalize().into())
}

/// Tells a wrong key from a damaged value.
fn header(key: &str) -> Vec<u8> {
    [&[FORMAT], &derive("maestro vault id:", key)[..8]].concat()
}

fn cipher(key: &str) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new_from_slice(&*derive("maestro vault key:", key)).expect("a digest has 32 bytes")
}

impl Keys {
    pub fn count(&self) -> usize {
        self.texts.len()
    }

    /// The name is authenticated too, so a value cannot be moved to a secret that goes to another host.
    pub fn seal(&self, name: &str, value: &str) -> Vec<u8> {
        let (key, nonce, name) = (&self.texts[0], random::<24>(), variable_of(name));
        let sealed = cipher(key)
            .encrypt(&XNonce::from(nonce), Payload { msg: value.as_bytes(), aad: name.as_bytes() });
        [header(key), nonce.into(), sealed.expect("only a value of gigabytes fails")].concat()
    }

    /// The key that sealed it, and what follows the header.
    pub fn find<'a>(&self, name: &str, sealed: &'a [u8]) -> Result<(&str, &'a [u8]), VaultError> {
        self.texts.iter().find_map(|key| Some((key.as_str(), sealed.strip_prefix(&*header(key))?))).ok_or_else(|| {
            VaultError::Key(format!(
                "the vault key in {} is not the one that sealed `{name}`; give the right key. Nothing was changed",
                self.source
            ))
        })
    }

    pub fn open(&self, name: &str, sealed: &[u8]) -> Result<String, VaultError> {
        let (key, rest) = self.find(name, sealed)?;
        let open = || {
            let ((nonce, msg), name) = (rest.split_first_chunk::<24>()?, variable_of(name));
            let opened = cipher(key).decrypt(&XNonce::from(*nonce), Payload { msg, aad: name.as_bytes() });
            String::from_utf8(opened.ok()?).ok()
        };
        open().ok_or_else(|| VaultError::Damaged(name.into()))
    }
}
