//! Tells a server's refusal of one query from an outage.

use weir_upstream::{Error, Session};
use weir_wire::Exception;

use crate::refusal::Refusal;

/// Tells the server's verdict against a query, after which the session can go on, from an outage.
pub async fn verdict<T>(
    outcome: Result<T, Error>,
    session: &mut dyn Session,
) -> Result<Result<T, Exception>, Error> {
    match outcome {
        Err(Error::Refused(why)) if !Refusal::from(why.clone()).is_outage() => {
            // If the server has hung up, the verdict stands, and only the next query fails.
            let _ = session.ping().await;
            Ok(Err(why))
        }
        outcome => outcome.map(Ok),
    }
}

pub async fn unless_refused<T>(
    outcome: Result<T, Error>,
    session: &mut dyn Session,
) -> Result<Option<T>, Error> {
    verdict(outcome, session).await.map(Result::ok)
}
