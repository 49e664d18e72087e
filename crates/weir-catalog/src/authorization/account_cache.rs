//! The answers to weir's own account that are the same for every table. With many quiet tables,
//! nearly each INSERT renews an authorization, and would ask for them again.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use weir_columns::Block;
use weir_upstream::{Error, Session};

use super::context::AccountSettings;
use crate::cache::SHARED_AGE_MAX;

#[derive(Default)]
pub struct AccountCache {
    settings: Answers<Arc<AccountSettings>>,
    rows: Answers<Block>,
}

/// Takes from the cache what was asked for after `since`, and asks for the rest.
#[derive(Clone, Copy)]
pub struct AccountReader<'a> {
    pub cache: &'a AccountCache,
    pub since: Instant,
}

impl AccountReader<'_> {
    pub async fn settings(self, session: &mut dyn Session) -> Result<Arc<AccountSettings>, Error> {
        let question = (session.server().to_owned(), String::new());
        let ask = async { AccountSettings::read(session).await.map(Arc::new) };
        self.cache.settings.get(question, self.since, ask).await
    }

    /// For a query with a small result.
    pub async fn select(self, session: &mut dyn Session, sql: &str) -> Result<Block, Error> {
        let question = (session.server().to_owned(), sql.to_owned());
        self.cache.rows.get(question, self.since, session.select(sql)).await
    }
}

/// A server's name, and a query.
type Question = (String, String);

/// Each with the time when it was asked for. An error is not kept.
struct Answers<T>(Mutex<HashMap<Question, (Instant, T)>>);

impl<T> Default for Answers<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Answers<T> {
    async fn get(
        &self,
        question: Question,
        since: Instant,
        ask: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if let Some((_, answer)) = self.0.lock().get(&question).filter(|(at, _)| *at >= since) {
            return Ok(answer.clone());
        }
        let (asked, answer) = (Instant::now(), ask.await?);
        let mut answers = self.0.lock();
        answers.retain(|_, (at, _)| at.elapsed() <= SHARED_AGE_MAX);
        answers.insert(question, (asked, answer.clone()));
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_counts_only_for_its_server_and_from_when_it_was_asked() {
        let (answers, start) = (Answers::default(), Instant::now());
        let get = async |server: &str, since, answer| {
            answers.get((server.into(), "sql".into()), since, ready(answer)).await.ok()
        };
        assert_eq!(get("a", start, Err(Error::NoTable)).await, None);
        assert_eq!(get("a", start, Ok(1)).await, Some(1));
        assert_eq!(
            [get("a", start, Ok(2)).await, get("b", start, Ok(3)).await],
            [Some(1), Some(3)]
        );
        advance(2 * SHARED_AGE_MAX).await;
        assert_eq!(get("a", Instant::now(), Ok(4)).await, Some(4));
        assert_eq!(answers.0.lock().len(), 1);
    }
}
