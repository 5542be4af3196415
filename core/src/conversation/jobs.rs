//! Does the orchestrator's jobs: everything in a turn that waits on the world.

use super::{Control, Conversation};
use crate::model::{ModelEvent, ModelRequest, Models};
use crate::orchestrator::{Input, Job};
use crate::references::Passage;
use crate::tools::{ContextRequest, HookError, HookPayload, HookPoint};
use crate::{Medium, builtin};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::{mpsc, watch};

const CONTEXT_QUEUE: usize = 16;

/// Dropping it cancels the job.
pub struct Running {
    inputs: BoxStream<'static, Input>,
    /// A tool's requests. They all come before its outcome, which waits in `last` meanwhile.
    context: Option<mpsc::Receiver<ContextRequest>>,
    last: Option<Input>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it is taken apart at once, and the large one is the usual one"
)]
pub enum Progress {
    Input(Input),
    Context(ContextRequest),
}

/// Cancel safe. Never returns while there is no job.
pub async fn progress(job: &mut Option<Running>) -> Progress {
    while let Some(Running { inputs, context, last }) = job {
        if last.is_some() {
            if let Some(request) = context.as_mut().and_then(|requests| requests.try_recv().ok()) {
                return Progress::Context(request);
            }
            return Progress::Input(job.take().and_then(|job| job.last).expect("it was there a line ago"));
        }
        tokio::select! {
            Some(request) = async { context.as_mut()?.recv().await } => return Progress::Context(request),
            input = inputs.next() => match input {
                Some(text @ (Input::ModelText(_) | Input::ModelRestarted)) => return Progress::Input(text),
                input => *last = Some(input.unwrap_or_else(|| Input::ModelFailed("the reply broke off".into()))),
            },
        }
    }
    std::future::pending().await
}

pub(super) fn start(conversation: &Conversation, job: Job, control: &watch::Receiver<Control>) -> Running {
    let (conversation, mut context) = (conversation.clone(), None);
    let inputs = match job {
        Job::CallModel { request, iteration } => {
            stream::once(call_model(conversation, request, iteration, control.clone())).flatten().boxed()
        }
        Job::RunTool(invocation) => {
            let (sender, requests) = mpsc::channel(CONTEXT_QUEUE);
            context = Some(requests);
            once(async move {
                Input::ToolDone(
                    conversation.agent.parts().tools.run(&conversation.id, invocation, sender).await,
                )
            })
        }
        Job::Understand(situation) => once(async move {
            let parts = conversation.agent.parts();
            Input::Understood(builtin::decide(&situation, parts.router.as_ref(), &parts.references).await)
        }),
        Job::Search(query) => once(async move { Input::Found(search(&conversation, query).await) }),
        Job::Rephrase(request) => once(async move {
            let text = rephrase(&conversation, request).await;
            Input::Rephrased(
                text.inspect_err(|reason| tracing::warn!(reason, "a response goes out as written")).ok(),
            )
        }),
        Job::Modify(payload) => once(async move { Input::Modified(modify(&conversation, payload).await) }),
    };
    Running { inputs, context, last: None }
}

fn once(input: impl Future<Output = Input> + Send + 'static) -> BoxStream<'static, Input> {
    stream::once(input).boxed()
}

async fn modify(conversation: &Conversation, payload: HookPayload) -> Result<HookPayload, HookError> {
    conversation.agent.parts().tools.modify(&conversation.id, payload).await
}

async fn call_model(
    conversation: Conversation,
    request: ModelRequest,
    iteration: usize,
    mut control: watch::Receiver<Control>,
) -> BoxStream<'static, Input> {
    let parts = conversation.agent.parts();
    let models = paced(&conversation, &parts.models);
    // Early work gives way. If the turn is abandoned instead, this job is dropped with it.
    if models.is_near_limit() && control.wait_for(|control| control.committed).await.is_err() {
        return stream::pending().boxed();
    }
    let request = match modify(&conversation, HookPayload::ModelRequest { request, iteration }).await {
        Ok(HookPayload::ModelRequest { request, .. }) => request,
        failure => return stream::iter([blocked(failure)]).boxed(),
    };
    if !parts.tools.catalog().modifying_hooks.contains(&HookPoint::ModelResponse) {
        return models
            .reply(request)
            .map(|event| event.map_or_else(|error| Input::ModelFailed(error.0), as_input))
            .boxed();
    }
    let inputs = match models.whole_reply(request).await {
        Ok((text, calls, usage)) => match modify(&conversation, HookPayload::ModelResponse { text }).await {
            Ok(HookPayload::ModelResponse { text }) => {
                vec![Input::ModelText(text), Input::ModelDone { calls, usage }]
            }
            failure => vec![blocked(failure)],
        },
        Err(error) => vec![Input::ModelFailed(error.0)],
    };
    stream::iter(inputs).boxed()
}

fn paced(conversation: &Conversation, models: &Models) -> Models {
    if conversation.medium == Medium::Voice { models.in_call() } else { models.clone() }
}

fn as_input(event: ModelEvent) -> Input {
    match event {
        ModelEvent::Text(text) => Input::ModelText(text),
        ModelEvent::Restart => Input::ModelRestarted,
        ModelEvent::Done { calls, usage } => Input::ModelDone { calls, usage },
    }
}

fn blocked(result: Result<HookPayload, HookError>) -> Input {
    match result {
        Err(HookError::Retry(feedback)) => Input::ModelRetry(feedback),
        failure => Input::ModelFailed(reason(failure)),
    }
}

fn reason(failure: Result<HookPayload, HookError>) -> String {
    failure.map_or_else(|error| error.to_string(), |_| "a hook returned another point's payload".into())
}

/// The request holds values from memory, so a hook that redacts has to see it too.
async fn rephrase(conversation: &Conversation, request: ModelRequest) -> Result<String, String> {
    let parts = conversation.agent.parts();
    match modify(conversation, HookPayload::ModelRequest { request, iteration: 0 }).await {
        Ok(HookPayload::ModelRequest { request, .. }) => {
            let models = paced(conversation, parts.rephraser.as_ref().unwrap_or(&parts.models));
            let (text, _, usage) = models.whole_reply(request).await.map_err(|error| error.0)?;
            conversation.used(usage.into());
            Ok(text)
        }
        failure => Err(reason(failure)),
    }
}

async fn search(conversation: &Conversation, query: String) -> Result<Vec<Passage>, String> {
    let query = match modify(conversation, HookPayload::KnowledgeQuery { query }).await {
        Ok(HookPayload::KnowledgeQuery { query }) => query,
        failure => return Err(reason(failure)),
    };
    let found = conversation.agent.parts().references.clone().search(query.clone()).await?;
    let passages = found.iter().map(|passage| passage.text.clone()).collect();
    let with_source = |text: String| {
        found
            .iter()
            .find(|passage| passage.text == text)
            .cloned()
            .unwrap_or(Passage { text, ..Passage::default() })
    };
    match modify(conversation, HookPayload::KnowledgeResults { query, passages }).await {
        Ok(HookPayload::KnowledgeResults { passages, .. }) => {
            Ok(passages.into_iter().map(with_source).collect())
        }
        failure => Err(reason(failure)),
    }
}
