//! `X-Twilio-Signature`.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

pub const HEADER: &str = "x-twilio-signature";

/// Signs the URL, then each distinct name and value of the form in bytewise order.
pub fn sign(auth_token: &str, url: &str, form: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let mut pairs: Vec<_> = form.iter().map(|(name, value)| (name.as_ref(), value.as_ref())).collect();
    pairs.sort_unstable();
    pairs.dedup();
    let mut mac =
        Hmac::<Sha1>::new_from_slice(auth_token.as_bytes()).expect("HMAC takes a key of any length");
    mac.update(url.as_bytes());
    for (name, value) in pairs {
        mac.update(name.as_bytes());
        mac.update(value.as_bytes());
    }
    BASE64_STANDARD.encode(mac.finalize().into_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_a_signature_made_by_twilios_sdk() {
        let url = "https://bot.example.com/webhooks/twilio_media_streams/webhook";
        let form = [("To", "+15550199"), ("CallSid", "CA01"), ("From", "+15550100")];
        assert_eq!(super::sign("tok_example", url, &form), "g2bUl08hX77FooYmjuM0NIlhpI4=");
    }
}
