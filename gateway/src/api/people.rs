//! Exporting and erasing what is kept of one person.

use super::conversations::heading;
use super::{Admin, Answer, ApiError, Named, recordings};
use axum::Json;
use axum::extract::{Path, State};
use maestro_core::ConversationId;
use serde_json::json;
use std::time::Duration;

/// Enough for a turn, and not for a call.
const IN_USE_WAIT: Duration = Duration::from_secs(10);

/// A person is named by a sender's id, a caller's number or a Slack user's id.
async fn conversations_of(admin: &Admin, person: String) -> Result<Vec<ConversationId>, ApiError> {
    Ok(admin.agent.conversations_of(super::one_line(person, "a person's name")?).await?)
}

/// Not masked, since it is their own data. Only secrets are left out.
pub async fn export(State(admin): State<Admin>, Path(person): Path<String>) -> Answer {
    let mut conversations = Vec::new();
    for id in conversations_of(&admin, person.clone()).await? {
        let mut conversation = heading(&id);
        conversation["events"] = json!(admin.agent.store().sessions_before(&id, u64::MAX, u64::MAX).await?);
        conversation["recordings"] = json!(recordings::names(&admin, &id).await?);
        maestro_core::vault::redact_json(&mut conversation);
        conversations.push(conversation);
    }
    Ok(Json(json!({"person": person, "conversations": conversations})))
}

pub async fn erase(State(admin): State<Admin>, Path(person): Path<String>) -> Answer {
    erase_all(&admin, conversations_of(&admin, person).await?).await
}

pub async fn erase_conversation(State(admin): State<Admin>, Named(id): Named) -> Answer {
    erase_all(&admin, vec![id]).await
}

async fn erase_all(admin: &Admin, ids: Vec<ConversationId>) -> Answer {
    let (store, mut conversations, mut recordings) = (admin.agent.store(), 0, 0);
    for id in ids {
        let in_use = |_| ApiError::conflict(format!("{id} is under way; ask again when it is over"));
        let (claim, _) =
            tokio::time::timeout(IN_USE_WAIT, store.claim(&id, None)).await.map_err(in_use)??;
        // First, since they are found through their conversation.
        for name in recordings::names(admin, &id).await? {
            let file = admin.agent.project().recordings_dir().join(name);
            tokio::fs::remove_file(file).await.map_err(ApiError::unavailable)?;
            recordings += 1;
        }
        conversations += u64::from(store.erase(&claim).await?);
    }
    store.scrub().await?;
    Ok(Json(json!({"deleted_conversations": conversations, "deleted_recordings": recordings})))
}
