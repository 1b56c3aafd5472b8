//! Just enough HTTP to answer `GET /metrics` and `GET /health`, one request at a time.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::encoding::text::encode;

use crate::Registry;
use crate::acceptor::Acceptor;
use crate::channel::Socket;

const MAX_REQUEST_LEN: u64 = 8 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Shows a registry to anyone who asks, until it is dropped.
pub struct MetricsServer {
    _acceptor: Acceptor,
}

impl MetricsServer {
    /// Starts answering on `listener`. `trouble` says why the server cannot do its work, if it cannot.
    pub fn start(
        listener: TcpListener,
        registry: Registry,
        trouble: impl Fn() -> Option<String> + Send + 'static,
    ) -> io::Result<Self> {
        let acceptor =
            Acceptor::start(listener, move |tcp| drop(answer(tcp.into(), &registry, &trouble)))?;
        Ok(Self { _acceptor: acceptor })
    }
}

fn answer(
    tcp: Arc<TcpStream>,
    registry: &Registry,
    trouble: &dyn Fn() -> Option<String>,
) -> io::Result<()> {
    let socket = Socket { tcp: tcp.clone(), deadline: Some(Instant::now() + REQUEST_TIME) };
    let lines = BufReader::new(socket.take(MAX_REQUEST_LEN)).lines();
    let head: Vec<_> = lines
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
        .collect::<io::Result<_>>()?;
    let mut words = head.first().into_iter().flat_map(|line| line.split([' ', '?']));
    let (status, kind, body) = match (words.next(), words.next()) {
        (Some("GET"), Some("/metrics")) => {
            let mut body = String::new();
            encode(&mut body, registry).map_err(io::Error::other)?;
            ("200 OK", OPEN_METRICS, body)
        }
        (Some("GET"), Some("/health")) => match trouble() {
            None => ("200 OK", "text/plain", "ok\n".into()),
            Some(trouble) => ("503 Service Unavailable", "text/plain", trouble + "\n"),
        },
        _ => (
            "404 Not Found",
            "text/plain",
            "Only GET /metrics and GET /health are served here.\n".into(),
        ),
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    tcp.set_write_timeout(Some(REQUEST_TIME))?;
    (&*tcp).write_all(reply.as_bytes())
}
