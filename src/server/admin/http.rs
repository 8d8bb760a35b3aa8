//! HTTP for scrapers and probes: one GET for each connection, on a thread beside the cores.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use hyper::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Notify;

use crate::host::net::{Connection, Port};
use crate::host::side::{self, sleep};

/// Further connections wait in the kernel's queue.
pub const MAX_CONNECTIONS: usize = 8;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const TIME_TO_ASK: Duration = Duration::from_secs(2);
const TIME_TO_RECEIVE: Duration = Duration::from_secs(10);

pub struct Response {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn line(status: StatusCode, text: &str) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{text}\n"),
        }
    }
}

/// It is given the path and the query, and may block.
type Routes = Arc<dyn Fn(&str, &str) -> Response + Send + Sync>;

/// Answers requests as long as the process lives.
pub async fn serve(port: Port, routes: Routes) -> io::Result<()> {
    let serve = move |connection, _| exchange(connection, routes.clone());
    port.incoming()?.serve(MAX_CONNECTIONS, serve).await;
    Ok(())
}

/// Its error is dropped: a client that is too slow or has gone harms nobody else.
async fn exchange(connection: Connection, routes: Routes) -> io::Result<()> {
    let stream = connection.into_stream()?;
    let answered = Arc::new(Notify::new());
    let signal = answered.clone();
    let service = service_fn(move |request: hyper::Request<_>| {
        let (head, _) = request.into_parts();
        answer(head.method, head.uri, routes.clone(), signal.clone())
    });
    // With half-closes a client that hangs up keeps its place until its work is done.
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIME_TO_ASK)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    let too_slow = async {
        answered.notified().await;
        sleep(TIME_TO_RECEIVE).await;
        Ok(())
    };
    connection.or(too_slow).await.map_err(io::Error::other)
}

async fn answer(
    method: Method,
    uri: Uri,
    routes: Routes,
    answered: Arc<Notify>,
) -> io::Result<hyper::Response<String>> {
    let response = if method == Method::GET || method == Method::HEAD {
        side::compute(move || routes(uri.path(), uri.query().unwrap_or(""))).await?
    } else {
        let allowed = "only GET and HEAD are served";
        Response::line(StatusCode::METHOD_NOT_ALLOWED, allowed)
    };
    answered.notify_one();
    hyper::Response::builder()
        .status(response.status)
        .header(CONTENT_TYPE, response.content_type)
        .header(ALLOW, "GET, HEAD")
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .body(response.body)
        .map_err(io::Error::other)
}
