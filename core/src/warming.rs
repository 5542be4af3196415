//! A local server takes seconds to read a prompt that it has not seen, so it is shown one before anybody calls.

use crate::model::{Message, Models};
use crate::orchestrator::Orchestrator;
use crate::{Agent, ConversationId, Medium};
use futures_util::StreamExt;
use std::time::Duration;

/// A server that starts along with the daemon may still be loading its model.
const ATTEMPTS: u32 = 6;
const AGAIN_AFTER: Duration = Duration::from_secs(10);

impl Agent {
    /// Returns at once. Does nothing unless the first model is `self-hosted` or `ollama`.
    pub fn warm_model(&self) {
        let project = self.project();
        let Some(first) = project.integrations.llm.first().filter(|model| model.provider.is_local()) else {
            return;
        };
        // Its other limits make it a provider of its own, so that a failure here counts against no other.
        let mut settings = first.clone();
        settings.timeout *= 10;
        settings.limits.patience = Some(settings.timeout);
        let Ok(model) = Models::new(&[settings], &project.env) else { return };
        let medium =
            if project.integrations.channels.voice.is_empty() { Medium::Text } else { Medium::Voice };
        let nobody = ConversationId { channel: String::new(), sender: String::new() };
        let catalog = self.parts().tools.catalog().clone();
        let mut request = Orchestrator::new(project.clone(), catalog, &nobody, medium, &[]).request();
        request.messages = vec![Message::User("Hello".into())].into();
        tokio::spawn(async move {
            for _ in 0..ATTEMPTS {
                match model.reply(request.clone()).next().await {
                    Some(Err(error)) => tracing::debug!("cannot warm the model yet: {error}"),
                    _ => return tracing::info!("the model has read the prompt"),
                }
                tokio::time::sleep(AGAIN_AFTER).await;
            }
        });
    }
}
