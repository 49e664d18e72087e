//! What one instance's routes ask of another, and its answers.

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use weir_fleet::{Name, Request};
use weir_upstream::TableName;

use crate::dead_letters::LetterAction;
use crate::reply::{Outcome, unavailable};
use crate::routes::Admin;

#[derive(Serialize, Deserialize)]
pub enum AdminRequest {
    Flush(Option<Name>),
    /// Carry out the pauses and resumes that Redis has, and perhaps wait until no INSERT runs.
    FollowPauses {
        quiet: bool,
        table: Option<Name>,
    },
    ListLetters(Option<Name>),
    Letter {
        action: LetterAction,
        table: Name,
        id: String,
    },
}

/// A failure has its HTTP status.
pub type Reply = Result<Value, (u16, String)>;

impl Request for AdminRequest {
    const TOPIC: &str = "admin";
    type Reply = Reply;
}

pub fn outcome(reply: Reply) -> Outcome<Value> {
    reply.map_err(|(status, why)| {
        (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), why)
    })
}

impl Admin {
    pub async fn answer_peer(&self, request: AdminRequest) -> Reply {
        self.carry_out(request).await.map_err(|(status, why)| (status.as_u16(), why))
    }

    async fn carry_out(&self, request: AdminRequest) -> Outcome<Value> {
        let (control, named) = (&self.control, |table: Option<Name>| table.map(TableName::from));
        match request {
            AdminRequest::Flush(table) => control.flush(named(table).as_ref()).await?,
            AdminRequest::FollowPauses { quiet, table } => {
                if let Some(membership) = &self.reporter.membership
                    && let Some(error) = &membership.fleet.refresh().await.error
                {
                    return Err(unavailable(error));
                }
                if quiet {
                    control.await_quiet(named(table).as_ref()).await?;
                }
            }
            AdminRequest::ListLetters(table) => {
                return Ok(json!(block_in_place(|| control.letters(named(table).as_ref()))?));
            }
            AdminRequest::Letter { action, table, id } => {
                return control.on_letter(action, &table.into(), &id).await;
            }
        }
        Ok(Value::Null)
    }
}
