//! Works through the stored messages of one conversation, in order. After a restart it goes on from wherever
//! it was: no turn runs twice, and no reply is lost.

use super::events::Incoming;
use super::{NAME, Slack, mrkdwn};
use maestro_core::event::Event;
use maestro_core::store::Letter;
use maestro_core::{
    BotMessage, Button, ConversationId, MAX_MESSAGE_BYTES, Medium, MessageId, Reply, Turn, UserInput,
};
use serde_json::{Map, json};
use std::collections::hash_map::Entry;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const AFTER_STORE_FAILURE: Duration = Duration::from_secs(5);
/// Enough for a holder that has just found nothing to answer.
const LOCK_WAIT: Duration = Duration::from_millis(500);

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

enum Found {
    Letter,
    Nothing,
}

impl Slack {
    /// Starts the conversation's task, or tells the one that runs to look again.
    pub fn wake(self: &Arc<Self>, sender: String) {
        match self.answering.lock().entry(sender.clone()) {
            Entry::Occupied(mut has_more) => _ = has_more.insert(true),
            Entry::Vacant(place) => {
                place.insert(false);
                let answering = self.clone().answer_all(ConversationId { channel: NAME.into(), sender });
                self.hub.sockets.spawn(self.hub.hanging_up.clone().run_until_cancelled_owned(answering));
            }
        }
    }

    async fn answer_all(self: Arc<Self>, id: ConversationId) {
        while !self.hub.stopping.is_cancelled() {
            match self.answer_oldest(&id).await {
                Ok(Found::Nothing) if self.may_rest(&id.sender) => return,
                Ok(_) => {}
                Err(error) => {
                    tracing::error!("a slack message is kept for another try: {error}");
                    sleep(AFTER_STORE_FAILURE).await;
                }
            }
        }
    }

    async fn answer_oldest(&self, id: &ConversationId) -> Outcome<Found> {
        let (store, name) = (self.hub.agent.store(), format!("slack {}", id.sender));
        // Whoever has the lock looks again after each answer, and the sweep is there in case they die.
        let Some(_lock) = store.try_lock(&name, LOCK_WAIT).await? else { return Ok(Found::Nothing) };
        let Some(letter) = store.open_letter(id).await? else { return Ok(Found::Nothing) };
        self.answer(id, letter).await.map(|()| Found::Letter)
    }

    fn may_rest(&self, sender: &str) -> bool {
        let mut answering = self.answering.lock();
        !answering.get_mut(sender).is_some_and(std::mem::take) && answering.remove(sender).is_some()
    }

    async fn answer(&self, id: &ConversationId, letter: Letter) -> Outcome {
        let (agent, incoming) = (&self.hub.agent, serde_json::from_str::<Incoming>(&letter.payload)?);
        let mut input = Some(UserInput::Text(incoming.text.clone()));
        if let Some(begun_at) = letter.begun_at {
            let (log, begun) = (agent.session_log(id).await?, begun_at..letter.log_end);
            for record in log.into_iter().filter(|record| begun.contains(&record.seq)) {
                match record.event {
                    Event::User { .. } => input = Some(UserInput::Resume),
                    Event::Bot { message, .. } if Some(message.id) > letter.delivered => {
                        self.deliver(&letter, &incoming, message).await;
                    }
                    Event::TurnEnded => input = None,
                    _ => {}
                }
            }
        }
        if incoming.text.len() > MAX_MESSAGE_BYTES {
            self.post(
                &incoming,
                &format!("That message is too long: the limit is {MAX_MESSAGE_BYTES} bytes."),
                &[],
            )
            .await;
        } else if let Some(input) = input
            && !self.run_turn(id, &letter, &incoming, input).await?
        {
            // If the log has moved, the letter is looked at again at once.
            let log_end = agent.session_log(id).await?.last().map_or(0, |record| record.seq + 1);
            return if log_end == letter.log_end {
                Err("its turn could not be stored".into())
            } else {
                Ok(())
            };
        }
        Ok(agent.store().close_letter(letter.id).await?)
    }

    /// Gives whether it ran to its end. It does not begin if the log has moved, since this node may have lost its
    /// lock to one that has answered.
    async fn run_turn(
        &self,
        id: &ConversationId,
        letter: &Letter,
        incoming: &Incoming,
        input: UserInput,
    ) -> Outcome<bool> {
        // It has been acknowledged, so the limit can only delay it.
        while let Err(refusal) = self.hub.limiter.message(id, None) {
            sleep(Duration::from_secs(refusal.retry_after.unwrap_or(1))).await;
        }
        let metadata = [
            ("user_id", json!(incoming.user)),
            ("out_channel", json!(incoming.channel)),
            ("thread_id", json!(incoming.thread)),
        ];
        let metadata = Map::from_iter(metadata.map(|(name, value)| (name.into(), value)));
        let conversation = self.hub.latest.agent().conversation(id.clone(), Medium::Text);
        let mut replies = conversation.submit_at(Turn { input, metadata }, letter.log_end)?;
        while let Some(reply) = replies.next().await {
            match reply {
                // The apology for a turn that was not stored. This one will be tried again instead.
                Reply::Message(BotMessage { id: MessageId::MAX, .. }) | Reply::Delta { .. } => {}
                Reply::Message(message) => self.deliver(letter, incoming, message).await,
                Reply::Done(_) => return Ok(true),
            }
        }
        Ok(false)
    }

    async fn deliver(&self, letter: &Letter, incoming: &Incoming, message: BotMessage) {
        self.post(incoming, &message.text, &message.buttons).await;
        // Going back to the letter instead would post it again.
        while let Err(error) = self.hub.agent.store().note_delivered(letter.id, message.id).await {
            tracing::error!("a slack reply was posted, and that cannot be noted yet: {error}");
            sleep(AFTER_STORE_FAILURE).await;
        }
    }

    async fn post(&self, Incoming { channel, thread, .. }: &Incoming, text: &str, buttons: &[Button]) {
        for mut post in mrkdwn::posts(text, buttons) {
            post["channel"] = json!(channel);
            // Slack would fetch any address that a model was talked into writing.
            (post["unfurl_links"], post["unfurl_media"]) = (json!(false), json!(false));
            if let Some(thread) = thread {
                post["thread_ts"] = json!(thread);
            }
            self.api.post(&self.bot_token, channel, &post).await;
        }
    }
}
