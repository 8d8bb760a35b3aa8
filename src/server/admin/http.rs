//! Just enough HTTP for scrapers and probes: one GET for each connection, on a few threads.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// Further connections wait in the kernel's queue.
pub const MAX_CONNECTIONS: usize = 8;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(2);
const TIME_TO_RECEIVE: Duration = Duration::from_secs(10);
const RETRY_AFTER_ERROR: Duration = Duration::from_millis(100);

pub const OK: &str = "200 OK";
pub const BAD_REQUEST: &str = "400 Bad Request";
pub const NOT_FOUND: &str = "404 Not Found";
pub const UNAVAILABLE: &str = "503 Service Unavailable";

pub struct Response {
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn line(status: &'static str, text: &str) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{text}\n"),
        }
    }
}

/// Answers requests as long as the process lives. `respond` is given the path and the query.
pub fn serve(
    listener: TcpListener,
    respond: impl Fn(&str, &str) -> Response + Send + Sync + 'static,
) -> io::Result<()> {
    let shared = Arc::new((listener, respond));
    for _ in 0..MAX_CONNECTIONS {
        let shared = shared.clone();
        thread::Builder::new().name("admin".into()).spawn(move || {
            let (listener, respond) = &*shared;
            loop {
                match listener.accept() {
                    // A client that is too slow or has gone harms nobody else.
                    Ok((stream, _)) => drop(exchange(stream, respond)),
                    Err(_) => thread::sleep(RETRY_AFTER_ERROR),
                }
            }
        })?;
    }
    Ok(())
}

fn exchange(mut stream: TcpStream, respond: impl Fn(&str, &str) -> Response) -> io::Result<()> {
    let deadline = Instant::now() + TIME_TO_ASK;
    let mut buffer = vec![0; MAX_REQUEST_BYTES];
    let mut filled = 0;
    let (response, wants_body) = loop {
        stream.set_read_timeout(Some(time_left(deadline)?))?;
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => return Ok(()),
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let response = match (request.parse(&buffer[..filled]), request.method) {
            (Ok(httparse::Status::Complete(_)), Some("GET" | "HEAD")) => {
                let target = request.path.unwrap_or_default();
                let (path, query) = target.split_once('?').unwrap_or((target, ""));
                respond(path, query)
            }
            (Ok(httparse::Status::Complete(_)), _) => {
                Response::line("405 Method Not Allowed", "only GET and HEAD are served")
            }
            (Ok(httparse::Status::Partial), _) if filled < buffer.len() => continue,
            (Ok(httparse::Status::Partial), _) | (Err(httparse::Error::TooManyHeaders), _) => {
                Response::line("431 Request Header Fields Too Large", "too large a request")
            }
            (Err(_), _) => Response::line(BAD_REQUEST, "this is the admin listener: speak HTTP"),
        };
        break (response, request.method != Some("HEAD"));
    };

    let head = format!(
        "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n\
         X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
        response.status,
        response.content_type,
        response.body.len()
    );
    let deadline = Instant::now() + TIME_TO_RECEIVE;
    stream.set_nodelay(true)?;
    send(&mut stream, head.as_bytes(), deadline)?;
    if wants_body {
        send(&mut stream, response.body.as_bytes(), deadline)?;
    }
    Ok(())
}

fn send(stream: &mut TcpStream, mut bytes: &[u8], deadline: Instant) -> io::Result<()> {
    while !bytes.is_empty() {
        stream.set_write_timeout(Some(time_left(deadline)?))?;
        match stream.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.checked_duration_since(Instant::now());
    left.ok_or(io::ErrorKind::TimedOut.into())
}
