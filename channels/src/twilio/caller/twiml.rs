//! Reads the daemon's answers, as far as a trial call needs to.

use quick_xml::XmlVersion;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::{Map, Value};

#[derive(Default)]
pub struct Twiml {
    pub is_busy: bool,
    pub stream: Option<String>,
    pub parameters: Map<String, Value>,
    /// The URL to ask once the stream or the dial is over.
    pub action: Option<String>,
    /// The URL to ask once somebody has picked up.
    pub whisper: Option<String>,
    /// What is to be dialled or said.
    pub text: String,
}

impl Twiml {
    pub fn read(document: &str) -> Option<Self> {
        let (mut reader, mut twiml) = (quick_xml::Reader::from_str(document), Self::default());
        loop {
            let tag = match reader.read_event().ok()? {
                Event::Start(tag) | Event::Empty(tag) => tag,
                Event::Eof => return Some(twiml),
                _ => continue,
            };
            let attribute = |name| {
                let attribute = tag.try_get_attribute(name).ok()??;
                Some(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
            };
            match tag.name().as_ref() {
                "Reject" => twiml.is_busy = true,
                "Stream" => twiml.stream = attribute("url"),
                "Parameter" => {
                    twiml.parameters.extend(attribute("name").zip(attribute("value").map(Value::from)))
                }
                "Connect" | "Dial" => twiml.action = attribute("action"),
                "Number" | "Sip" | "Say" => {
                    twiml.whisper = attribute("url");
                    twiml.text = unescape(&reader.read_text(tag.name()).ok()?).ok()?.into_owned();
                }
                _ => {}
            }
        }
    }
}
