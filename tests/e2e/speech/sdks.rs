//! The vendors' own SDKs against the stand-ins, to show that these speak their protocols.

use maestro_stand_ins::SpeechVendors;
use maestro_tests::{node, python};
use std::time::Duration;

#[tokio::test]
async fn the_vendors_sdks_take_the_stand_ins_for_their_own_servers() {
    let vendors = SpeechVendors::start(Duration::ZERO).await;
    vendors.will_hear(&["Two tickets."]);
    let arguments = [&vendors.address.to_string(), SpeechVendors::KEY];
    python(include_str!("sdks.py"), &arguments).await;
    node("azure_speech.mjs", &arguments).await;
    assert_eq!((vendors.breaches(), vendors.key_terms()), (vec![], vec!["tickets".into()]));
    assert_eq!(vendors.spoken(), ["Hi & bye."; 5]);
}
