//! Asterisk's AudioSocket application.

use super::Call;
use super::handset::{Cue, End, Handset, Link, Wire, linear};
use maestro_voice::audio::Format;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

pub(super) async fn run(call: &Call, handset: &mut Handset) -> Result<(), u16> {
    let socket = TcpStream::connect(&call.address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    let mut link = Link::Tcp(socket, Vec::new());
    link.send(frame(0x01, &hex::decode(call.id.replace('-', "")).unwrap())).await;
    if handset.talk(&mut link, &mut Asterisk).await == End::HungUp {
        link.send(frame(0x00, &[])).await;
        link.close().await;
    }
    Ok(())
}

fn frame(kind: u8, payload: &[u8]) -> Message {
    Message::binary([&[kind], &(payload.len() as u16).to_be_bytes()[..], payload].concat())
}

struct Asterisk;

impl Wire for Asterisk {
    fn format(&self) -> Format {
        linear(&8000.into())
    }

    fn audio(&mut self, audio: Vec<u8>) -> Message {
        frame(0x10, &audio)
    }

    fn key(&mut self, key: char) -> Message {
        frame(0x03, &[key as u8])
    }

    fn read(&mut self, frame: Message) -> Cue {
        match &frame.into_data()[..] {
            [0x00, 0, 0] => Cue::Release,
            [0x10, 1, 64, audio @ ..] => Cue::Play(audio.into()),
            other => panic!("this is neither a hang-up nor 20 ms of audio: {other:?}"),
        }
    }
}
