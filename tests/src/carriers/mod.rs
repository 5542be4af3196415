//! Each carrier's side of a call, written apart from the daemon's codecs. A breach of its rules panics.

mod audiocodes;
mod audiosocket;
mod browser;
mod genesys;
mod handset;
pub mod jambonz;
pub mod twilio;

use crate::{Daemon, in_time};
use handset::{Handset, Order};
use maestro_channels::secret::random_token;
use maestro_voice::audio::Clip;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;

/// The daemon's `server_url`. The simulators stand for the proxy too, which changes the scheme and the host.
pub const PUBLIC_HOST: &str = "bot.example.com";
/// In base64, for Genesys's sake.
pub const SECRET: &str = "c2VzYW1l";
pub const BOT_PHONE: &str = "+15555550199";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Twilio,
    Jambonz,
    AudioCodes,
    Genesys,
    AudioSocket,
    Browser,
}

#[derive(Clone)]
pub struct Call {
    pub carrier: Carrier,
    pub id: String,
    pub from: String,
    pub secret: String,
    /// Whether a transfer's destination picks up.
    pub desk_answers: bool,
    /// What AudioCodes offers. The others are told theirs, or have only one.
    pub offered_format: &'static str,
    /// For a call that the daemon placed, the URL to ask once it is answered.
    pub answer_url: Option<String>,
    /// The daemon's, for this carrier.
    pub address: String,
    /// Where each request goes in turn, in place of `address`.
    pub nodes: Arc<Mutex<VecDeque<String>>>,
}

/// What the caller and the carrier have seen so far.
#[derive(Debug, Clone, Default)]
pub struct Seen {
    /// How much sound has been played, and how much was still to be played when the call ended.
    pub sound: Duration,
    pub unplayed: Duration,
    pub was_cleared: bool,
    /// The HTTP status of a refusal.
    pub refusal: Option<u16>,
    /// When the daemon last ended a stream or asked for a transfer, in the carrier's proper way.
    pub released_at: Option<Instant>,
    /// The address that was dialled, and the summary as whoever picked up got it.
    pub dialled: Option<String>,
    pub summary: Option<String>,
    /// The bodies of the webhook's answers.
    pub answers: Vec<String>,
}

pub struct Phone {
    orders: mpsc::UnboundedSender<Order>,
    seen: watch::Receiver<Seen>,
    task: JoinHandle<()>,
}

impl Carrier {
    pub const ALL: [Self; 6] =
        [Self::Twilio, Self::Jambonz, Self::AudioCodes, Self::Genesys, Self::AudioSocket, Self::Browser];

    pub fn name(self) -> &'static str {
        match self {
            Self::Twilio => "twilio_media_streams",
            Self::Jambonz => "jambonz_stream",
            Self::AudioCodes => "audiocodes_stream",
            Self::Genesys => "genesys",
            Self::AudioSocket => "audiosocket",
            Self::Browser => "browser_audio",
        }
    }

    /// Its line under `channels`, with `shared` among its keys. `rate` applies where there is a choice.
    pub fn settings(self, rate: u32, shared: &str) -> String {
        let own = match self {
            Self::Twilio => format!("auth_token: {SECRET}"),
            Self::Jambonz => format!("webhook_secret: {SECRET}, sample_rate: {rate}"),
            Self::AudioCodes => format!("token: {SECRET}"),
            Self::Genesys => format!("api_key: {}, client_secret: {SECRET}", genesys::API_KEY),
            Self::AudioSocket => "port: 0".into(),
            Self::Browser => {
                format!("token: {SECRET}, sample_rate: {rate}, external_sender_id_header: X-Sender")
            }
        };
        format!("  {}: {{server_url: {PUBLIC_HOST}, {own}, {shared}}}\n", self.name())
    }

    /// A call that is yet to be dialled.
    pub async fn call(self, daemon: &Daemon) -> Call {
        let address = match self {
            Self::AudioSocket => {
                let log = daemon.wait_for_log("tcp://").await;
                log.split("tcp://").nth(1).unwrap().lines().next().unwrap().into()
            }
            _ => daemon.address.clone(),
        };
        let hex = random_token();
        Call {
            carrier: self,
            id: [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]).join("-"),
            from: "+15555550100".into(),
            secret: SECRET.into(),
            desk_answers: true,
            offered_format: "raw/lpcm16",
            answer_url: None,
            address,
            nodes: Arc::default(),
        }
    }
}

impl Call {
    /// As behind a load balancer that takes turns.
    pub fn spread_over(self, daemons: &[&Daemon]) -> Self {
        Self {
            nodes: Arc::new(Mutex::new(daemons.iter().map(|daemon| daemon.address.clone()).collect())),
            ..self
        }
    }

    pub fn dial(&self) -> Phone {
        let ((orders, inbox), (writer, seen)) = (mpsc::unbounded_channel(), watch::channel(Seen::default()));
        let (call, mut handset) = (self.clone(), Handset::new(inbox, writer.clone()));
        let task = tokio::spawn(async move {
            let handset = &mut handset;
            let result = match call.carrier {
                Carrier::Twilio => twilio::run(&call, handset).await,
                Carrier::Jambonz => jambonz::run(&call, handset).await,
                Carrier::AudioCodes => audiocodes::run(&call, handset).await,
                Carrier::Genesys => genesys::run(&call, handset).await,
                Carrier::AudioSocket => audiosocket::run(&call, handset).await,
                Carrier::Browser => browser::run(&call, handset).await,
            };
            writer.send_modify(|seen| seen.refusal = result.err());
        });
        Phone { orders, seen, task }
    }

    /// Where the proxy sends a request for a public URL.
    fn proxied(&self, url: &str) -> String {
        let (scheme, path) = url.split_once(&format!("s://{PUBLIC_HOST}/")).expect(url);
        let mut nodes = self.nodes.lock().unwrap();
        let next = nodes.pop_front().inspect(|node| nodes.push_back(node.clone()));
        format!("{scheme}://{}/{path}", next.as_ref().unwrap_or(&self.address))
    }

    fn socket_url(&self) -> String {
        format!("wss://{PUBLIC_HOST}/webhooks/{}/websocket", self.carrier.name())
    }

    pub fn webhook_url(&self) -> String {
        format!("https://{PUBLIC_HOST}/webhooks/{}/webhook", self.carrier.name())
    }
}

impl Phone {
    /// It is said in real time, after whatever is being said.
    pub fn say(&self, clip: Clip) {
        self.order(Order::Say(clip));
    }

    pub fn press(&self, keys: &str) {
        keys.chars().for_each(|key| self.order(Order::Press(key)));
    }

    /// Returns once this much sound has been played in all.
    pub async fn hear(&mut self, total: Duration) {
        let heard =
            in_time("the agent's voice", self.seen.wait_for(|seen| seen.sound >= total)).await.is_ok();
        assert!(heard, "the call ended short of {total:?}: {:?}", self.seen());
    }

    /// Whether a sound comes before the call's end.
    pub async fn is_answered(&mut self) -> bool {
        in_time("an answer", self.seen.wait_for(|seen| !seen.sound.is_zero())).await.is_ok()
    }

    pub fn seen(&self) -> Seen {
        self.seen.borrow().clone()
    }

    /// Breaks the connection. AudioCodes then connects again.
    pub fn break_socket(&self) {
        self.order(Order::Break);
    }

    pub async fn hang_up(self) -> Seen {
        self.order(Order::HangUp);
        self.end().await
    }

    /// The carrier vanishes without a word.
    pub fn vanish(self) {
        self.task.abort();
    }

    /// Waits for the call to end.
    pub async fn end(self) -> Seen {
        in_time("the call's end", self.task).await.unwrap();
        self.seen.borrow().clone()
    }

    fn order(&self, order: Order) {
        assert!(self.orders.send(order).is_ok(), "the call is over: {:?}", self.seen());
    }
}

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
