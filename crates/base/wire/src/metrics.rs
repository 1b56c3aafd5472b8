//! Just enough HTTP to answer `GET /metrics`, one request at a time.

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
    /// Starts answering on `listener`.
    pub fn start(listener: TcpListener, registry: Registry) -> io::Result<Self> {
        let acceptor = Acceptor::start(listener, move |tcp| drop(answer(tcp.into(), &registry)))?;
        Ok(Self { _acceptor: acceptor })
    }
}

fn answer(tcp: Arc<TcpStream>, registry: &Registry) -> io::Result<()> {
    let socket = Socket { tcp: tcp.clone(), deadline: Some(Instant::now() + REQUEST_TIME) };
    let lines = BufReader::new(socket.take(MAX_REQUEST_LEN)).lines();
    let head: Vec<_> = lines
        .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
        .collect::<io::Result<_>>()?;
    let mut words = head.first().into_iter().flat_map(|line| line.split([' ', '?']));
    let (status, kind, body) = if (words.next(), words.next()) == (Some("GET"), Some("/metrics")) {
        let mut body = String::new();
        encode(&mut body, registry).map_err(io::Error::other)?;
        ("200 OK", OPEN_METRICS, body)
    } else {
        ("404 Not Found", "text/plain", "Only GET /metrics is served here.\n".into())
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    tcp.set_write_timeout(Some(REQUEST_TIME))?;
    (&*tcp).write_all(reply.as_bytes())
}
