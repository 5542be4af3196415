//! The task that owns a conversation. It moves inputs and commands, and decides nothing.

use super::jobs::{self, Running};
use super::{Control, Conversation, QueuedTurn, Request};
use crate::event::{Consumption, Event, Record};
use crate::inspect::{self, Privacy};
use crate::orchestrator::{Command, Input, Job, Orchestrator, Time};
use crate::state::Session;
use crate::store::{Claim, StoreError};
use crate::tools::{ContextRequest, HookPayload};
use crate::{Medium, Reply, UserInput};
use std::future::pending;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

/// After this long without a request the task ends. The next one reads the log again.
const IDLE: Duration = Duration::from_secs(60);

pub struct Driver {
    conversation: Conversation,
    orchestrator: Orchestrator,
    /// Recorded and not yet stored.
    unsaved: Vec<Record>,
    /// Held for a turn. A call holds it between turns too, unless a transfer may take it to another node.
    claim: Option<Claim>,
}

/// One turn's moving parts.
struct Run {
    replies: mpsc::UnboundedSender<Reply>,
    control: watch::Receiver<Control>,
    /// While the turn is only proposed: the state to go back to, and how many records were unsaved then.
    checkpoint: Option<(Orchestrator, usize)>,
    /// Commands that must wait for the commit.
    held: Vec<Command>,
    /// A proposed turn asks a model once at most, which bounds what its abandonment wastes.
    has_asked_model: bool,
    job: Option<Running>,
    clock: Clock,
    done: bool,
}

/// Wall time that does not jump during a turn.
#[derive(Clone, Copy)]
struct Clock(Time, Instant);

impl Clock {
    fn start() -> Self {
        Self(jiff::Timestamp::now().as_millisecond(), Instant::now())
    }

    fn now(self) -> Time {
        self.0 + self.1.elapsed().as_millis() as Time
    }

    async fn reach(self, deadline: Option<Time>) {
        match deadline {
            Some(deadline) => {
                sleep_until(self.1 + Duration::from_millis((deadline - self.0).max(0) as u64)).await
            }
            None => pending().await,
        }
    }
}

impl Driver {
    pub async fn serve(mut conversation: Conversation, mut queue: mpsc::UnboundedReceiver<Request>) {
        let mut awake: Option<Self> = None;
        loop {
            let is_over =
                awake.as_ref().is_some_and(|driver| driver.orchestrator.state().session == Session::Ended);
            let request = tokio::select! {
                biased;
                request = queue.recv() => request,
                () = conversation.agent.stopping() => None,
                () = sleep(if is_over { Duration::ZERO } else { IDLE }) => None,
            };
            match request {
                // Boxed, so that an idle conversation does not hold the room that a turn needs.
                Some(request) => {
                    if let Request::Turn(queued) = &request {
                        conversation = queued.conversation.clone();
                    }
                    awake = Box::pin(Self::handle(awake, &conversation, request)).await;
                }
                None => {
                    if let Some(driver) = &mut awake
                        && let Err(error) = driver.save().await
                    {
                        tracing::error!(%error, "what a caller heard could not be stored");
                        awake = None;
                    }
                    if conversation.agent.retire(&conversation.id, || queue.is_empty()) {
                        return;
                    }
                }
            }
        }
    }

    /// Gives `None` if the store failed: the state is then ahead of the log, so it has to be read again.
    async fn handle(awake: Option<Self>, conversation: &Conversation, request: Request) -> Option<Self> {
        let replies = match &request {
            Request::Turn(queued) => Some(queued.replies.clone()),
            Request::Cut { .. } | Request::News(_) => None,
        };
        let result = async {
            let mut driver = Self::claim(awake, conversation).await?;
            let log_end = driver.orchestrator.state().next_seq;
            match request {
                Request::Turn(queued) if queued.log_end.is_some_and(|wanted| wanted != log_end) => {}
                Request::Turn(queued) => driver.run_turn(*queued).await?,
                Request::Cut { message, heard } => {
                    driver.orchestrator.handle(Input::Cut { message, heard }, Clock::start().now());
                    driver.take_commands();
                }
                Request::News(news) => {
                    let is_timing = matches!(*news, Event::Answered(_));
                    driver.orchestrator.handle(Input::News(*news), Clock::start().now());
                    driver.take_commands();
                    // Operators watch for it, and the caller is listening now. The rest waits for the next turn.
                    if is_timing {
                        driver.save().await?;
                    }
                }
            }
            if conversation.medium != Medium::Voice || driver.orchestrator.state().transferring.is_some() {
                driver.save().await?;
                driver.claim = None;
            }
            Ok::<_, StoreError>(driver)
        };
        let error = match result.await {
            Ok(driver) => return Some(driver),
            Err(error) => error,
        };
        tracing::error!(%error, "the store failed, so a turn was not completed");
        if let (Some(replies), Some(apology)) =
            (replies, Self::wake(conversation, &[]).orchestrator.apology())
        {
            let _ = replies.send(Reply::Message(apology));
        }
        None
    }

    /// Reads the log again if another node has added to it, or the project has been reloaded.
    async fn claim(mut awake: Option<Self>, conversation: &Conversation) -> Result<Self, StoreError> {
        let is_outdated = |driver: &mut Self| {
            !std::ptr::eq(driver.conversation.agent.parts(), conversation.agent.parts())
                || driver.conversation.medium != conversation.medium
        };
        if let Some(mut outdated) = awake.take_if(is_outdated) {
            outdated.save().await?;
        }
        let (claim, log) = match awake.as_mut().and_then(|driver| driver.claim.take()) {
            Some(claim) => (claim, None),
            None => {
                let known = awake.as_ref().map(|driver| driver.orchestrator.state().next_seq);
                conversation.agent.store().claim(&conversation.id, known).await?
            }
        };
        let driver = awake.filter(|_| log.is_none());
        let driver = driver.unwrap_or_else(|| Self::wake(conversation, &log.unwrap_or_default()));
        Ok(Self { claim: Some(claim), conversation: conversation.clone(), ..driver })
    }

    fn wake(conversation: &Conversation, log: &[Record]) -> Self {
        let Conversation { agent, id, medium, .. } = conversation;
        Privacy::keep_out_of_logs(log, agent.project());
        let orchestrator = Orchestrator::new(
            agent.project().clone(),
            agent.parts().tools.catalog().clone(),
            id,
            *medium,
            log,
        );
        Self { conversation: conversation.clone(), orchestrator, unsaved: Vec::new(), claim: None }
    }

    async fn run_turn(
        &mut self,
        QueuedTurn { turn, replies, control, _place, .. }: QueuedTurn,
    ) -> Result<(), StoreError> {
        let checkpoint =
            (!control.borrow().committed).then(|| (self.orchestrator.clone(), self.unsaved.len()));
        let mut run = Run {
            replies,
            control: control.clone(),
            checkpoint,
            held: Vec::new(),
            has_asked_model: false,
            job: None,
            clock: Clock::start(),
            done: false,
        };
        let mut control = Some(control);
        let awaits_pii = || self.orchestrator.state().awaits_pii(self.conversation.agent.project());
        match &turn.input {
            UserInput::Keypad(digits) => inspect::remember(digits),
            UserInput::Text(text) | UserInput::Speech(text) if awaits_pii() => inspect::remember(text),
            _ => {}
        }
        self.orchestrator.handle(Input::Turn(turn), run.clock.now());
        loop {
            self.carry_out(&mut run).await?;
            if run.done {
                return Ok(());
            }
            // A tool that waits for the commit cannot time out.
            let deadline = self.orchestrator.deadline().filter(|_| run.job.is_some());
            let input = tokio::select! {
                biased;
                change = changed(&mut control) => {
                    if change.is_none() && let Some((before, unsaved)) = run.checkpoint {
                        let abandoned = &self.conversation.agent.parts().abandoned_model_requests;
                        abandoned.fetch_add(run.has_asked_model.into(), Relaxed);
                        self.orchestrator = before;
                        self.conversation.used(Consumption::of(&self.unsaved.split_off(unsaved)));
                        return Ok(());
                    }
                    if run.checkpoint.take_if(|_| change.is_some_and(|control| control.committed)).is_some() {
                        self.orchestrator.handle(Input::Commit, run.clock.now());
                    }
                    change.filter(|control| control.interrupted).map(|_| Input::Interrupt)
                }
                progress = jobs::progress(&mut run.job) => match progress {
                    jobs::Progress::Input(input) => Some(input),
                    jobs::Progress::Context(request) => self.answer(request).await?,
                },
                () = run.clock.reach(deadline) => Some(Input::Timeout),
            };
            if let Some(input) = input {
                self.orchestrator.handle(input, run.clock.now());
            }
        }
    }

    /// Keeps the records, and gives back the other commands.
    fn take_commands(&mut self) -> Vec<Command> {
        let mut others = Vec::new();
        for command in self.orchestrator.take_commands() {
            match command {
                Command::Record(record) => {
                    Privacy::keep_out_of_logs([&record], self.conversation.agent.project());
                    self.unsaved.push(record);
                }
                other => others.push(other),
            }
        }
        others
    }

    async fn carry_out(&mut self, run: &mut Run) -> Result<(), StoreError> {
        let is_effect = |command: &Command| {
            matches!(command, Command::Start(Job::RunTool(_)) | Command::Reply(Reply::Done(_)))
        };
        let mut commands = self.take_commands();
        let (agent, id) = (self.conversation.agent.clone(), self.conversation.id.clone());
        let tools = &agent.parts().tools;
        if tools.has_observers() {
            let requests = commands.iter().filter_map(|command| match command {
                Command::Start(Job::CallModel { request, iteration }) => {
                    Some(Command::Observe(HookPayload::ModelRequest {
                        request: request.clone(),
                        iteration: *iteration,
                    }))
                }
                _ => None,
            });
            commands.extend(requests.collect::<Vec<_>>());
        }
        if run.checkpoint.is_some() {
            run.held.extend(commands.extract_if(.., |command| match command {
                Command::Start(Job::CallModel { .. }) => std::mem::replace(&mut run.has_asked_model, true),
                other => is_effect(other) || matches!(other, Command::Observe(_)),
            }));
        } else {
            commands.splice(..0, run.held.drain(..));
            if commands
                .iter()
                .any(|command| is_effect(command) || matches!(command, Command::Reply(Reply::Message(_))))
            {
                self.save().await?;
            }
        }
        for command in commands {
            match command {
                Command::Start(job) => run.job = Some(jobs::start(&self.conversation, job, &run.control)),
                Command::CancelJob => run.job = None,
                Command::Observe(payload) => tools.observe(&id, payload),
                Command::Reply(reply) => {
                    run.done = run.done || matches!(reply, Reply::Done(_));
                    let _ = run.replies.send(reply);
                }
                Command::Record(_) => unreachable!("`take_commands` keeps them"),
            }
        }
        if run.done && self.orchestrator.state().session == Session::Ended {
            tools.release(&id);
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<(), StoreError> {
        let Conversation { agent, origin, .. } = &self.conversation;
        match &self.claim {
            Some(claim) => agent.store().append(claim, std::mem::take(&mut self.unsaved), *origin).await,
            // It is given up only once everything is stored.
            None => Ok(()),
        }
    }

    /// A tool that has gone no longer wants its answer.
    async fn answer(&mut self, request: ContextRequest) -> Result<Option<Input>, StoreError> {
        match request {
            ContextRequest::Send { text } => return Ok(Some(Input::ToolSaid(text))),
            ContextRequest::Get { name, answer } => drop(answer.send(self.orchestrator.tool_reads(&name))),
            ContextRequest::Set { name, value, answer } => {
                drop(answer.send(self.orchestrator.tool_writes(&name, value)))
            }
            ContextRequest::Transfer { destination, answer } => {
                drop(answer.send(self.orchestrator.tool_transfers(&destination)))
            }
            ContextRequest::IsCancelled { answer } => drop(answer.send(self.orchestrator.is_interrupted())),
            ContextRequest::Events { answer } => {
                self.save().await?;
                drop(answer.send(self.conversation.agent.session_log(&self.conversation.id).await?));
            }
        }
        Ok(None)
    }
}

/// The next word from the channel; `None`, once, when it has let go of the turn.
async fn changed(control: &mut Option<watch::Receiver<Control>>) -> Option<Control> {
    let Some(watcher) = control else { return pending().await };
    if watcher.changed().await.is_ok() {
        return Some(*watcher.borrow_and_update());
    }
    *control = None;
    None
}
