//! The HTTP front end.

mod caller;
mod content;
mod dial;
mod forward;
mod insert;
mod parameters;
mod replay;
mod reply;
mod request;
mod statement;
mod stream;
mod upload;
mod upstream;

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::http::Extensions;
use hyper::{Request, Response, StatusCode};
use weir_formats::sql::{HEAD_BYTES_MAX, Scan};
use weir_wire::Code;

use self::caller::{HttpCaller, Sessions};
use self::content::Shortfall;
use self::insert::Taken;
use self::parameters::decode;
pub use self::reply::{Body, text_reply};
use self::request::Head;
use self::statement::Statement;
use self::upload::Upload;
use self::upstream::Upstream;
use crate::intake::{INLINE_BYTES_MAX, guard, may_pass, plain_insert, refuse_unchecked};
use crate::listener::{Guest, serve_http, too_many_connections};
use crate::passage::Passage;
use crate::proxy::Proxy;
use crate::refusal::Refusal;

/// Room for the longest head, and for the compressed block that it starts in.
const PEEK_BYTES: usize = 5 * HEAD_BYTES_MAX;

pub struct FrontEnd {
    proxy: Arc<Proxy>,
    upstream: Upstream,
    sessions: Sessions,
    spelling: Extensions,
}

impl FrontEnd {
    pub async fn new(proxy: Arc<Proxy>) -> anyhow::Result<Arc<Self>> {
        let (upstream, sessions) = (Upstream::new(&proxy.config.clickhouse.http), Sessions::new());
        Ok(Arc::new(Self { proxy, upstream, sessions, spelling: reply::spelling().await? }))
    }

    pub async fn serve(self: Arc<Self>, guest: Guest) {
        let (proxy, surplus) = (&self.proxy, guest.surplus);
        let answer = |request| self.answer(request, surplus);
        serve_http(guest, (&proxy.config.limits, &proxy.budget), proxy.stopped(), answer).await;
    }

    async fn answer(self: &Arc<Self>, request: Request<Incoming>, surplus: bool) -> Response<Body> {
        let (parts, body) = request.into_parts();
        let head = Arc::new(Head::new(parts));
        if !head.may_write() && ["/ping", "/"].contains(&&*head.parts.uri.to_string()) {
            return text_reply(StatusCode::OK, "Ok.\n");
        }
        let mut upload = Upload::new(&self.proxy, body);
        let outcome =
            if surplus { Err(too_many_connections()) } else { self.run(&head, &mut upload).await };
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
        if self.proxy.config.discard {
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
        let mut caller = HttpCaller { front: self, head };
        if !batchable && head.may_write() {
            let guarded = guard(&self.proxy, &mut caller, &statement.scan, &outline).await;
            guarded.map_err(|refusal| match statement.whole {
                _ if refusal.is_failed_login() => refusal,
                Err(Shortfall::Cut(cause) | Shortfall::Opaque(cause)) => cause,
                _ => refusal,
            })?;
            self.guard_path(&mut caller).await?;
        }
        drop((statement.text, statement.share));
        may_pass(&self.proxy, &statement.scan)?;
        let passage = Passage::enter(&self.proxy, &mut caller, &outline, &statement.scan).await?;
        Box::pin(self.forward(head, upload.take_replay(&self.proxy), (passage, outline.kind))).await
    }

    /// Looks at as much of the body as it takes to know what to do with it.
    async fn statement(&self, head: &Head, upload: &mut Upload) -> Result<Statement, Refusal> {
        let (budget, most) = (&self.proxy.budget, self.proxy.config.limits.max_insert_bytes);
        let mut statement = Statement::read(budget, head, upload, INLINE_BYTES_MAX).await?;
        if statement.is_long() && !is_batchable(head, &statement) {
            drop(statement);
            statement = Statement::read(budget, head, upload, PEEK_BYTES).await?;
        }
        if statement.is_long() && statement.scan == Scan::NeedMore && most > PEEK_BYTES {
            drop(statement);
            statement = Statement::read(budget, head, upload, most).await?;
        }
        Ok(statement)
    }

    /// Recent servers take an upload to a path such as `/database/table.csv`.
    async fn guard_path(&self, caller: &mut HttpCaller<'_>) -> Result<(), Refusal> {
        let path = String::from_utf8_lossy(&decode(caller.head.parts.uri.path())).into_owned();
        let names = |table: &str| {
            path.split('/').any(|part| {
                part.strip_prefix(table)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        };
        match self.proxy.config.keyed().iter().find(|table| names(&table.name)) {
            Some(table) => {
                Err(refuse_unchecked(caller, None, table, "it needs a plain POST to /").await)
            }
            None => Ok(()),
        }
    }
}

fn is_batchable(head: &Head, statement: &Statement) -> bool {
    head.is_plain() && plain_insert(&statement.scan).is_some()
}
