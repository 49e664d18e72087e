//! The HTTP front end.

mod caller;
mod dial;
mod forward;
mod reply;
mod request;
mod statement;
mod upload;
mod upstream;

use std::sync::Arc;
use std::time::Instant;

use hyper::body::Incoming;
use hyper::http::Extensions;
use hyper::{Request, Response, StatusCode};
use weir_formats::sql::{HEAD_BYTES_MAX, Scan};
use weir_wire::Code;

use self::caller::{HttpCaller, Sessions};
pub use self::reply::{Body, text_reply};
use self::request::{Head, decode};
use self::statement::Statement;
use self::upload::{Shortfall, Upload};
use self::upstream::Upstream;
use crate::intake::{Obstacle, admit, guard, plain_insert, refuse_unchecked};
use crate::listener::{Guest, serve_http};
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

    pub async fn serve(self: Arc<Self>, Guest { stream, .. }: Guest) {
        let (limits, stop) = (&self.proxy.config.limits, self.proxy.stopped());
        serve_http(stream, limits, stop, |request| self.answer(request)).await;
    }

    async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let (parts, body) = request.into_parts();
        let head = Arc::new(Head::new(parts));
        if !head.may_write() && ["/ping", "/"].contains(&&*head.parts.uri.to_string()) {
            return text_reply(StatusCode::OK, "Ok.\n");
        }
        let outcome = self.run(&head, Upload::new(body)).await;
        let mut reply = outcome.unwrap_or_else(|refusal| reply::refusal(&head, &refusal));
        // A reply that passes through brings the server's own spelling.
        if reply.extensions().is_empty() {
            *reply.extensions_mut() = self.spelling.clone();
        }
        reply
    }

    async fn run(
        self: &Arc<Self>,
        head: &Arc<Head>,
        mut upload: Upload,
    ) -> Result<Response<Body>, Refusal> {
        head.check_credentials()?;
        if head.lacks_length() {
            let why = "a POST needs a Content-Length or chunked Transfer-Encoding";
            return Err(Refusal::new(Code::HTTP_LENGTH_REQUIRED, why));
        }
        upload.read(PEEK_BYTES).await?;
        let mut statement = Statement::new(head, &upload, PEEK_BYTES);
        if statement.scan == Scan::NeedMore {
            self.read_on(head, &mut upload, &mut statement).await?;
        }
        let batchable = head.is_plain() && plain_insert(&statement.scan).is_some();
        if batchable && let Some(reply) = self.insert(head, &mut upload, &mut statement).await? {
            return Ok(reply);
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
        let passage = Passage::enter(&self.proxy, &mut caller, &outline, &statement.scan).await?;
        drop(statement.text);
        self.forward(head, upload, (passage, outline.kind)).await
    }

    /// Reads and decodes a body that the first look did not cover, up to the limit of an INSERT.
    async fn read_on(
        &self,
        head: &Head,
        upload: &mut Upload,
        statement: &mut Statement,
    ) -> Result<(), Refusal> {
        let bytes_max = self.proxy.config.limits.max_insert_bytes;
        if matches!(statement.whole, Err(Shortfall::Long)) && bytes_max > PEEK_BYTES {
            upload.read(bytes_max).await?;
            *statement = tokio::task::block_in_place(|| Statement::new(head, upload, bytes_max));
        }
        Ok(())
    }

    /// `None` means that the INSERT passes through.
    async fn insert(
        &self,
        head: &Head,
        upload: &mut Upload,
        statement: &mut Statement,
    ) -> Result<Option<Response<Body>>, Refusal> {
        let (started, scan) = (Instant::now(), statement.scan.clone());
        let Some((insert, format, offset)) = plain_insert(&scan) else { return Ok(None) };
        let mut caller = HttpCaller { front: self, head };
        let admitted = admit(&self.proxy, &mut caller, insert).await;
        // A client that is still sending would meet a closed connection, and not read the error.
        if !matches!(admitted, Ok(None)) {
            self.read_on(head, upload, statement).await?;
        }
        let Some(mut admitted) = admitted? else { return Ok(None) };
        let fits = statement.text.len() - offset <= self.proxy.config.limits.max_insert_bytes;
        match &statement.whole {
            Ok(()) if fits => {}
            Ok(()) | Err(Shortfall::Long) => {
                return admitted.decline(&Obstacle::too_large()).map(|()| None);
            }
            Err(Shortfall::Cut(refusal)) => return Err(refusal.clone()),
            Err(Shortfall::Opaque(refusal)) => {
                let declined =
                    admitted.decline(&Obstacle::new("encoding", "the body is not decodable"));
                return declined.map(|()| None).map_err(|_| refusal.clone());
            }
        }
        let receipt = admitted.accept(&mut caller, format, &statement.text[offset..]).await?;
        let headers = &admitted.permit.manners.http_headers;
        Ok(receipt.map(|receipt| reply::acknowledgement(head, headers, receipt, started.elapsed())))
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
