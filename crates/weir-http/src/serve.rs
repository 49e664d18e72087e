//! Answers each request: takes its rows, or passes it through.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use weir_catalog::Refusal;
use weir_formats::sql::{HEAD_BYTES_MAX, LastScan, Scan};
use weir_ingest::{Forwarded, INLINE_BYTES_MAX, plain_insert};
use weir_listener::{Body, Connection, serve_http, text_reply, too_many_connections};
use weir_wire::Code;

use crate::content::BodyError;
use crate::front_end::FrontEnd;
use crate::insert::Taken;
use crate::reply;
use crate::request::Head;
use crate::statement::Statement;
use crate::upload::Upload;

/// Room for the longest head, and for the compressed block that it starts in.
const PEEK_BYTES: usize = 5 * HEAD_BYTES_MAX;

impl FrontEnd {
    pub async fn serve(self: Arc<Self>, connection: Connection) {
        let (is_excess, last_scan) = (connection.is_excess, Arc::default());
        let answer = |request| self.answer(request, is_excess, Arc::clone(&last_scan));
        serve_http(connection, &self.limits, &self.budget, self.stopping.cancelled(), answer).await;
    }

    async fn answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
        is_excess: bool,
        last_scan: Arc<Mutex<LastScan>>,
    ) -> Response<Body> {
        let (parts, body) = request.into_parts();
        let head = Arc::new(Head::new(parts, last_scan));
        if !head.may_write() && ["/ping", "/"].contains(&&*head.parts.uri.to_string()) {
            return text_reply(StatusCode::OK, "Ok.\n");
        }
        let mut upload = Upload::new(&self.budget, self.limits.slow_client_timeout, body);
        let outcome = if is_excess {
            Err(too_many_connections())
        } else {
            self.run(&head, &mut upload).await
        };
        let mut reply = match outcome {
            Ok(reply) => reply,
            Err(refusal) => {
                upload.drain().await;
                reply::refusal(&head, &refusal)
            }
        };
        // A reply that passes through brings the server's own spelling.
        if reply.extensions().is_empty() {
            *reply.extensions_mut() = self.spelling.clone();
        }
        if self.discard {
            reply::mark_discarding(&mut reply);
        }
        reply
    }

    async fn run(
        self: &Arc<Self>,
        head: &Arc<Head>,
        upload: &mut Upload,
    ) -> Result<Response<Body>, Refusal> {
        head.check_credentials()?;
        if head.lacks_length() {
            let why = "a POST needs a Content-Length or chunked Transfer-Encoding";
            return Err(Refusal::new(Code::HTTP_LENGTH_REQUIRED, why));
        }
        let mut statement = self.statement(head, upload).await?;
        let batchable = is_batchable(head, &statement);
        if batchable {
            statement = match self.insert(head, upload, statement).await? {
                Taken::Yes(reply) => return Ok(reply),
                Taken::No(statement) => statement,
            };
        }
        let outline = statement.outline(head.form_boundary().is_some());
        drop((statement.text, statement.reservation));
        let unreadable = match statement.whole {
            Err(BodyError::Truncated(cause) | BodyError::Undecodable(cause)) => Some(cause),
            _ => None,
        };
        let forwarded = Forwarded {
            scan: &statement.scan,
            outline: &outline,
            was_declined: batchable,
            unreadable,
        };
        let passthrough = self.ingest.pass_through(&mut self.caller(head), forwarded).await?;
        Box::pin(self.forward(head, upload.take_replay(&self.budget), passthrough, outline.kind))
            .await
    }

    /// Looks at as much of the body as it takes to know what to do with it.
    async fn statement(&self, head: &Head, upload: &mut Upload) -> Result<Statement, Refusal> {
        let (budget, most) = (&self.budget, self.limits.max_insert_bytes);
        let mut statement = Statement::read(budget, head, upload, INLINE_BYTES_MAX).await?;
        if statement.is_long() && !is_batchable(head, &statement) {
            drop(statement);
            statement = Statement::read(budget, head, upload, PEEK_BYTES).await?;
        }
        if statement.is_long() && *statement.scan == Scan::NeedMore && most > PEEK_BYTES {
            drop(statement);
            statement = Statement::read(budget, head, upload, most).await?;
        }
        Ok(statement)
    }
}

fn is_batchable(head: &Head, statement: &Statement) -> bool {
    head.is_plain() && plain_insert(&statement.scan).is_some()
}
