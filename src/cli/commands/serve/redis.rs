//! `caligo serve redis`

use std::path::PathBuf;

use caligo_redis::{Proxy, Settings};
use caligo_report::{Context, Result, size};
use caligo_wire::{MetricsServer, Registry};
use clap::Args;

use super::listening::{announce_and_wait, bind_with_metrics, metrics_url};
use crate::cli::passphrase::Source;
use crate::cli::session::Session;

#[derive(Args)]
pub struct Redis {
    /// Where to listen. Port 0 picks a free port. Beyond loopback, it needs a password
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6379")]
    listen: String,
    /// Read the password that clients must give from a file [default: CALIGO_REDIS_PASSWORD, or none]
    #[arg(long, value_name = "FILE", conflicts_with = "password_command")]
    password_file: Option<PathBuf>,
    /// Take that password from a shell command's output
    #[arg(long, value_name = "COMMAND")]
    password_command: Option<String>,
    /// Where to serve Prometheus metrics and a health check, to anyone who asks
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// The most connections of clients at once [default: 1024]
    #[arg(long, value_name = "N")]
    max_connections: Option<usize>,
}

impl Redis {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let source = Source {
            file: self.password_file,
            command: self.password_command,
            variable: "CALIGO_REDIS_PASSWORD",
            flag: "--password",
        };
        let max_connections = self.max_connections.unwrap_or(Settings::default().max_connections);
        let settings = Settings {
            password: source.given().context(|| "the password for Redis")?,
            max_connections,
        };
        let (listener, metrics) = bind_with_metrics(&self.listen, self.metrics.as_deref())?;
        settings.check(&listener)?;
        let (socket, url) = (listener.local_addr()?, metrics_url(metrics.as_ref())?);
        let backend = session.open()?.keyspaces()?;
        let (keys, longest) = (backend.capacity(), size(backend.longest_value() as u64));
        let beware = if socket.ip().is_loopback() {
            ""
        } else {
            ". Its traffic is not encrypted, and shows everything"
        };
        let mut registry = Registry::with_prefix("caligo");
        let _proxy = Proxy::start(listener, backend, settings, &mut registry)?;
        let _metrics = metrics.map(|it| MetricsServer::start(it, registry, || None)).transpose()?;
        announce_and_wait(
            session,
            &format!("redis://{socket}"),
            &format!("serving up to {keys} keys, with values of up to {longest}{beware}"),
            url,
        )
    }
}
