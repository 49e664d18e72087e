//! Takes an INSERT's rows from a request.

use std::time::Instant;

use hyper::Response;
use weir_catalog::Refusal;
use weir_catalog::authorization::{Fallback, FallbackReason};
use weir_ingest::{Payload, past, plain_insert};
use weir_listener::Body;

use crate::content::{BodyError, is_compressed};
use crate::front_end::FrontEnd;
use crate::reply;
use crate::request::Head;
use crate::statement::Statement;
use crate::stream::Streamed;
use crate::upload::Upload;

/// A compressed body's size shows only by trying. Most fit this, which takes little of the budget.
const TRIAL_BYTES: usize = 4 << 20;

pub enum Taken {
    Yes(Response<Body>),
    /// The INSERT passes through.
    No(Statement),
}

impl FrontEnd {
    pub(super) async fn insert(
        &self,
        head: &Head,
        upload: &mut Upload,
        mut statement: Statement,
    ) -> Result<Taken, Refusal> {
        let (started, scan) = (Instant::now(), statement.scan.clone());
        let Some((insert, format, offset)) = plain_insert(&scan) else {
            return Ok(Taken::No(statement));
        };
        let mut caller = self.caller(head);
        if statement.is_long() {
            // It will be read again, and the wait for ClickHouse or for the body may be long.
            statement.forget_data(offset);
        }
        let Some(mut admitted) = self.ingest.admit(&mut caller, insert).await? else {
            return Ok(Taken::No(statement));
        };
        let most = self.limits.max_insert_bytes;
        let trial = Some(TRIAL_BYTES).filter(|trial| is_compressed(head) && *trial < most);
        for bytes_max in trial.into_iter().chain([most]) {
            if statement.is_long() && upload.bytes_min() <= most as u64 {
                statement.forget_data(offset);
                statement = Statement::read(&self.budget, head, upload, bytes_max).await?;
            }
        }
        let receipt = match &statement.whole {
            Ok(()) if statement.text.len() - offset <= most => {
                let payload = Payload { format, data: &statement.text[offset..] };
                admitted.accept(&mut caller, payload, &mut statement.reservation).await?
            }
            Ok(()) | Err(BodyError::TooLong) if admitted.is_keyed() => {
                statement.forget_data(offset);
                self.read_to_end(upload).await?;
                let source = Streamed { head, raw: upload.raw(), offset };
                Some(Box::pin(admitted.accept_large(&mut caller, format, &source)).await?)
            }
            Ok(()) | Err(BodyError::TooLong) => {
                admitted.decline(&Fallback::too_large()).map(|()| None)?
            }
            Err(BodyError::Truncated(refusal)) => return Err(refusal.clone()),
            Err(BodyError::Undecodable(refusal)) => {
                let opaque = Fallback::new(FallbackReason::Encoding, "the body is not decodable");
                admitted.decline(&opaque).map(|()| None).map_err(|_| refusal.clone())?
            }
        };
        let Some(receipt) = receipt else { return Ok(Taken::No(statement)) };
        let headers = &admitted.authorization.template.http_headers;
        Ok(Taken::Yes(reply::acknowledgement(head, headers, &receipt, started.elapsed())))
    }

    async fn read_to_end(&self, upload: &mut Upload) -> Result<(), Refusal> {
        let most = self.limits.max_body_bytes;
        if upload.bytes_min() <= most as u64 {
            upload.read(most).await?;
        }
        if upload.bytes_min() > most as u64 {
            Err(past("the body", "max_body_bytes"))
        } else {
            Ok(())
        }
    }
}
