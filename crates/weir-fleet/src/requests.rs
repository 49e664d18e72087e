//! Asks the other instances, and answers them. Each has a list in Redis as its inbox.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::cmd;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep, timeout_at};
use weir_redis::{Error, TIMEOUT};
use weir_upstream::TableName;

use crate::fleet::Fleet;
use crate::heartbeat::HEARTBEAT_INTERVAL;
use crate::keys::TAG;
use crate::view::View;

/// A request is sent again this often, since a restart or a failover may have lost it.
const RESEND_INTERVAL: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(200);
/// For a large message.
const TRANSFER_TIME_MAX: Duration = Duration::from_secs(10);

/// A request may be carried out more than once.
pub trait Request: Serialize + DeserializeOwned {
    /// Tells the recipient its type.
    const TOPIC: &str;
    type Reply: Serialize + DeserializeOwned;
}

pub struct Answer<T> {
    pub instance: String,
    /// `None` if the instance has gone silent, or the time is up.
    pub reply: Option<T>,
}

#[derive(Serialize, Deserialize)]
struct Message {
    id: u64,
    from: String,
    /// `None` in a reply.
    topic: Option<String>,
    body: Value,
}

/// Takes answers for as long as it lives.
struct Waiting<'a>(&'a Fleet, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
    }
}

impl Fleet {
    /// Asks one instance, or all others that are live. Without Redis, an instance that has never
    /// heard of a live one takes itself to be alone.
    pub async fn ask<R: Request>(
        &self,
        request: &R,
        only: Option<&str>,
        deadline: Instant,
    ) -> Vec<Answer<R::Reply>> {
        let (id, (sender, mut replies)) = (fastrand::u64(..), unbounded_channel());
        self.waiting.lock().insert(id, sender);
        let _waiting = Waiting(self, id);
        let topic = Some(R::TOPIC.into());
        let message = json!(Message { id, from: self.id.clone(), topic, body: json!(request) });
        let only = Vec::from_iter(only.map(str::to_owned));
        let posted = match self.view().error {
            None => timeout_at(deadline, self.post_first(&message, &only))
                .await
                .ok()
                .and_then(Result::ok),
            Some(_) => None,
        };
        let known = || self.view().live_peers().map(|peer| peer.instance.id.clone()).collect();
        let asked: Vec<_> = posted.unwrap_or_else(|| if only.is_empty() { known() } else { only });
        let mut answers = BTreeMap::from_iter(asked.into_iter().map(|instance| (instance, None)));
        let (started, mut sent) = (Instant::now(), Instant::now());
        loop {
            let view = self.view();
            let may_answer = |instance: &str| view.asked < Some(started) || view.is_live(instance);
            let open =
                answers.iter().filter(|(instance, reply)| reply.is_none() && may_answer(instance));
            let open = Vec::from_iter(open.map(|(instance, _)| instance.clone()));
            if open.is_empty() || view.error.is_some() || Instant::now() >= deadline {
                break;
            } else if sent.elapsed() >= RESEND_INTERVAL {
                let _ = timeout_at(deadline, self.post(&message, &open)).await;
                sent = Instant::now();
            }
            let next = timeout_at(deadline.min(Instant::now() + POLL), replies.recv()).await;
            if let Ok(Some((instance, body))) = next
                && let Some(reply @ None) = answers.get_mut(&instance)
            {
                *reply = serde_json::from_value(body).ok();
            }
        }
        answers.into_iter().map(|(instance, reply)| Answer { instance, reply }).collect()
    }

    /// Why an instance did not answer.
    pub fn silence(&self, instance: &str) -> String {
        let view = self.view();
        match &view.error {
            Some(error) => format!("{} cannot be asked: {error}", view.name(instance)),
            None => format!("{} does not answer", view.name(instance)),
        }
    }

    /// As [`Self::ask`] of all, for a request that is about every row of some tables. It first
    /// waits for the rows of silent instances to be adopted, and fails if they cannot be.
    pub async fn ask_holders<R: Request>(
        &self,
        request: &R,
        concerns: impl Fn(&TableName) -> bool,
        deadline: Instant,
    ) -> Result<Vec<(String, R::Reply)>, String> {
        loop {
            let why = match self.stranded(&concerns).await? {
                Some(table) => format!("rows of {table} have yet to be adopted"),
                None => {
                    let answers = self.ask(request, None, deadline).await;
                    match answers.iter().find(|answer| answer.reply.is_none()) {
                        Some(answer) => self.silence(&answer.instance),
                        None => {
                            let view = self.view();
                            let named =
                                |Answer { instance, reply }| Some((view.name(&instance), reply?));
                            return Ok(answers.into_iter().filter_map(named).collect());
                        }
                    }
                }
            };
            if self.view().error.is_some() || Instant::now() + POLL >= deadline {
                return Err(why);
            }
            sleep(POLL).await;
        }
    }

    /// A table whose rows wait in Redis for an heir. Fails if some are on a silent instance alone.
    async fn stranded(
        &self,
        concerns: impl Fn(&TableName) -> bool,
    ) -> Result<Option<TableName>, String> {
        let mut view = self.view();
        if view.peers.iter().any(|peer| peer.instance.silent && peer.instance.has_sole_copy()) {
            // It may have returned since the last heartbeat.
            view = self.refresh().await;
        }
        for peer in view.peers.iter().filter(|peer| peer.instance.silent) {
            let weir_status::Instance { id, name, tables, .. } = &peer.instance;
            let holds = |table: &&TableName| {
                let name = table.to_string();
                tables
                    .iter()
                    .any(|held| held.name == name && !held.in_redis && held.may_hold_rows())
            };
            if let Some(table) = peer.keys.keys().filter(|table| concerns(table)).find(holds) {
                return Err(format!(
                    "{name} is silent, and its disk may hold rows of {table}. Start it again, or \
                     give them up with `weir forget {id}`"
                ));
            }
        }
        if view.error.is_some() {
            return Ok(None);
        }
        let orphans = match self.copies.list().await {
            Ok((_, orphans)) => orphans,
            Err(_) if view.peers.is_empty() => Vec::new(),
            Err(error) => return Err(error.to_string()),
        };
        let waiting = orphans.into_iter().filter(|orphan| orphan.has_rows);
        Ok(waiting.map(|orphan| orphan.table).find(|table| concerns(table)))
    }

    /// Reads the inbox until the process ends. `answer` gets each request's topic and body, and
    /// gives `None` for one that it does not know.
    pub async fn serve<F>(self: Arc<Self>, answer: impl Fn(String, Value) -> F)
    where
        F: Future<Output = Option<Value>> + Send + 'static,
    {
        let working = Arc::new(Mutex::new(HashSet::new()));
        loop {
            let Ok(received) = self.receive().await else {
                sleep(HEARTBEAT_INTERVAL / 2).await;
                continue;
            };
            match received {
                Some(Message { id, from, topic: None, body }) => {
                    let _ = self.waiting.lock().get(&id).map(|waiting| waiting.send((from, body)));
                }
                Some(Message { id, from, topic: Some(topic), body })
                    if working.lock().insert(id) =>
                {
                    let (fleet, working, work) =
                        (self.clone(), working.clone(), answer(topic, body));
                    tokio::spawn(async move {
                        if let Some(body) = work.await {
                            let reply = Message { id, from: fleet.id.clone(), topic: None, body };
                            let _ = fleet.post(&json!(reply), &[from]).await;
                        }
                        // A resend that crosses the reply is not carried out again.
                        sleep(RESEND_INTERVAL / 2).await;
                        working.lock().remove(&id);
                    });
                }
                _ => {}
            }
        }
    }

    async fn receive(&self) -> Result<Option<Message>, Error> {
        let mut pop = cmd("BLPOP");
        pop.arg(self.keys.inbox(&self.id)).arg(HEARTBEAT_INTERVAL.as_secs());
        let pop = &pop;
        let ask = |mut connection: MultiplexedConnection| async move {
            pop.query_async::<Option<(String, Vec<u8>)>>(&mut connection).await
        };
        let (popped, _) = self.inbox.call(TAG, HEARTBEAT_INTERVAL + TIMEOUT, ask).await?;
        Ok(popped.and_then(|(_, text)| serde_json::from_slice(&text).ok()))
    }

    /// As [`Self::post`], but all includes the instances whose leases Redis has just lost.
    async fn post_first(&self, message: &Value, only: &[String]) -> Result<Vec<String>, Error> {
        let mut recipients = self.post(message, only).await?;
        let missed = |view: &View| {
            let live = view.live_peers().map(|peer| &peer.instance.id);
            Vec::from_iter(live.filter(|id| !recipients.contains(id)).cloned())
        };
        if only.is_empty() && !missed(&self.view()).is_empty() {
            // They may as well have left since the last heartbeat.
            let missed = missed(&*self.refresh().await);
            if !missed.is_empty() {
                recipients.extend(self.post(message, &missed).await?);
            }
        }
        Ok(recipients)
    }

    /// Returns the recipients.
    async fn post(&self, message: &Value, only: &[String]) -> Result<Vec<String>, Error> {
        let mut call = self.keys.members("post", &self.id);
        call.arg(message.to_string()).arg(only);
        let call = &call;
        let ask = |mut connection: MultiplexedConnection| async move {
            call.invoke_async(&mut connection).await
        };
        let limit = if only.is_empty() { TIMEOUT } else { TRANSFER_TIME_MAX };
        Ok(self.outbox.call(TAG, limit, ask).await?.0)
    }
}
