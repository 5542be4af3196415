//! Tokens and signatures: making them, and comparing them without giving them away.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// 128 random bits, in hexadecimal.
pub fn random_token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("every supported system has a source of randomness");
    hex::encode(bytes)
}

/// Stands for a token where the token itself must not be kept.
pub fn fingerprint(token: &str) -> String {
    hex::encode(&Sha256::digest(token)[..16])
}

/// The HMAC-SHA256 of `parts`, one after another.
pub fn sign(key: impl AsRef<[u8]>, parts: &[&[u8]]) -> [u8; 32] {
    let signer = Hmac::<Sha256>::new_from_slice(key.as_ref()).expect("HMAC takes a key of any length");
    parts.iter().fold(signer, Mac::chain_update).finalize().into_bytes().into()
}

/// The time that it takes tells nothing of the secret, nor of where the two differ.
pub fn matches(secret: &str, given: &str) -> bool {
    Sha256::digest(secret)[..].ct_eq(&Sha256::digest(given)[..]).into()
}
