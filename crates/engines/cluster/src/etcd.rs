//! Just enough of etcd's JSON gateway: ranges, conditional puts and leases.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use caligo_report::{Result, error, escape, fail};
use data_encoding::BASE64;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Identity, StatusCode, Url};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::anchors::{Anchors, Mark};

const REQUEST_TIME: Duration = Duration::from_secs(5);
const MAX_REPLY_LEN: usize = 4 << 20;

/// How to reach etcd.
#[derive(Default)]
pub struct EtcdSettings {
    /// Its members, each as `http://HOST:PORT` or `https://HOST:PORT`.
    pub endpoints: Vec<String>,
    /// The only authority to trust, in PEM.
    pub authority: Option<Vec<u8>>,
    /// This node's certificate and key, in PEM.
    pub identity: Option<Vec<u8>>,
}

/// The keys of one cluster in an etcd.
pub struct Etcd {
    endpoints: Vec<Url>,
    current: AtomicUsize,
    prefix: String,
    client: Client,
    runtime: Runtime,
}

pub type Lease = i64;

pub struct Entry {
    /// Without the folder that was listed.
    pub name: String,
    pub value: Vec<u8>,
    pub lease: Lease,
    /// Later keys have higher numbers.
    pub created: i64,
}

fn parse_endpoint(text: &str) -> Result<Url> {
    let text = text.trim();
    let url =
        Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") });
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.username().is_empty()
    };
    url.ok().filter(is_plain).ok_or_else(|| {
        error!(Invalid, "an etcd endpoint looks like http://HOST:2379 or https://HOST:2379")
    })
}

/// The gateway writes 64-bit numbers as strings, and leaves out zeros.
fn number(value: &Value) -> i64 {
    value.as_str().and_then(|it| it.parse().ok()).or(value.as_i64()).unwrap_or(0)
}

fn bytes(value: &Value) -> Vec<u8> {
    value.as_str().and_then(|it| BASE64.decode(it.as_bytes()).ok()).unwrap_or_default()
}

pub fn read_reply(status: StatusCode, body: &[u8]) -> std::result::Result<Value, String> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    // A streaming call wraps its reply.
    let reply = reply.get("result").unwrap_or(&reply);
    if !status.is_success() || reply.get("header").is_none() {
        return Err(format!("it answered {status}: {}", escape(&body[..body.len().min(200)])));
    }
    Ok(reply.clone())
}

pub fn entries(reply: &Value) -> Vec<Entry> {
    let entry = |entry: &Value| {
        let key = String::from_utf8(bytes(&entry["key"])).ok()?;
        Some(Entry {
            name: key.rsplit_once('/')?.1.into(),
            value: bytes(&entry["value"]),
            lease: number(&entry["lease"]),
            created: number(&entry["create_revision"]),
        })
    };
    reply["kvs"].as_array().into_iter().flatten().filter_map(entry).collect()
}

impl Etcd {
    /// It makes no request yet.
    pub fn new(settings: &EtcdSettings, cluster_name: &str) -> Result<Self> {
        let endpoints =
            settings.endpoints.iter().map(|it| parse_endpoint(it)).collect::<Result<Vec<_>>>()?;
        let is_secure = |url: &Url| url.scheme() == "https";
        let has_pem = settings.authority.is_some() || settings.identity.is_some();
        if endpoints.is_empty() || (has_pem && !endpoints.iter().all(is_secure)) {
            fail!(
                Invalid,
                "name etcd's members, and with certificates write each as https://HOST:PORT"
            );
        }
        let invalid = |cause| error!(Invalid, "the certificates for etcd cannot be used: {cause}");
        let mut client = Client::builder()
            .http1_only()
            .no_proxy()
            .redirect(Policy::none())
            .timeout(REQUEST_TIME);
        if let Some(pem) = &settings.authority {
            client = client.tls_certs_only(Certificate::from_pem_bundle(pem).map_err(invalid)?);
        } else if !endpoints.iter().any(is_secure) {
            client = client.tls_certs_only([]);
        }
        if let Some(pem) = &settings.identity {
            client = client.identity(Identity::from_pem(pem).map_err(invalid)?);
        }
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let prefix = format!("/caligo/{cluster_name}/");
        Ok(Self {
            endpoints,
            current: 0.into(),
            prefix,
            client: client.build().map_err(invalid)?,
            runtime,
        })
    }

    async fn post(&self, url: Url, request: &Value) -> std::result::Result<Value, String> {
        let explain = |error: reqwest::Error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        };
        let mut response =
            self.client.post(url).body(request.to_string()).send().await.map_err(explain)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_LEN {
                return Err("its reply is too long".into());
            }
        }
        read_reply(response.status(), &body)
    }

    /// Tries each member once, so a request may take effect twice.
    fn call(&self, path: &str, request: &Value) -> Result<Value> {
        let (first, mut failure) = (self.current.load(Relaxed), String::new());
        for at in (first..first + self.endpoints.len()).map(|at| at % self.endpoints.len()) {
            let url = self.endpoints[at].join(&format!("v3/{path}")).expect("a plain path");
            match self.runtime.block_on(self.post(url, request)) {
                Ok(reply) => {
                    self.current.store(at, Relaxed);
                    return Ok(reply);
                }
                Err(cause) => {
                    failure = format!("etcd at {} cannot be used: {cause}", self.endpoints[at])
                }
            }
        }
        fail!(NotNow, "{failure}")
    }

    fn key(&self, name: &str) -> String {
        BASE64.encode(format!("{}{name}", self.prefix).as_bytes())
    }

    pub(crate) fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let reply = self.call("kv/range", &json!({ "key": self.key(name) }))?;
        Ok(reply["kvs"].get(0).map(|entry| bytes(&entry["value"])))
    }

    pub(crate) fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        // `0` follows `/`.
        let range = json!({ "key": self.key(&format!("{folder}/")), "range_end": self.key(&format!("{folder}0")) });
        Ok(entries(&self.call("kv/range", &range)?))
    }

    /// Puts `value` if the key has `expected`, and says whether it has `value` now. Lease 0 is none.
    pub(crate) fn swap(
        &self,
        name: &str,
        expected: Option<&[u8]>,
        value: &[u8],
        lease: Lease,
    ) -> Result<bool> {
        let key = self.key(name);
        let condition = match expected {
            Some(expected) => {
                json!({ "key": key, "target": "VALUE", "value": BASE64.encode(expected) })
            }
            None => json!({ "key": key, "target": "CREATE", "create_revision": "0" }),
        };
        let put = json!({ "request_put": { "key": key, "value": BASE64.encode(value), "lease": lease.to_string() } });
        let reply = self.call("kv/txn", &json!({ "compare": [condition], "success": [put], "failure": [{ "request_range": { "key": key } }] }))?;
        Ok(reply["succeeded"] == true
            || bytes(&reply["responses"][0]["response_range"]["kvs"][0]["value"]) == value)
    }

    /// Deletes a key, if it is held under `lease`.
    pub(crate) fn release(&self, name: &str, lease: Lease) -> Result<()> {
        let key = self.key(name);
        let condition = json!({ "key": key, "target": "LEASE", "lease": lease.to_string() });
        self.call("kv/txn", &json!({ "compare": [condition], "success": [{ "request_delete_range": { "key": key } }] })).map(drop)
    }

    pub(crate) fn grant(&self, time: Duration) -> Result<Lease> {
        Ok(number(&self.call("lease/grant", &json!({ "TTL": time.as_secs().to_string() }))?["ID"]))
    }

    /// Says whether the lease was still alive.
    pub(crate) fn renew(&self, lease: Lease) -> Result<bool> {
        Ok(number(&self.call("lease/keepalive", &json!({ "ID": lease.to_string() }))?["TTL"]) > 0)
    }

    pub(crate) fn revoke(&self, lease: Lease) -> Result<()> {
        self.call("lease/revoke", &json!({ "ID": lease.to_string() })).map(drop)
    }
}

impl Anchors for Etcd {
    fn get(&self, name: &str) -> Result<Option<Mark>> {
        Ok(self.read(&format!("anchors/{name}"))?.and_then(|it| Mark::from_bytes(&it)))
    }

    fn advance(&self, name: &str, from: Option<Mark>, to: Mark) -> Result<bool> {
        let name = format!("anchors/{name}");
        let expected = match from {
            Some(mark) => Some(mark.to_bytes()),
            None => self.read(&name)?.filter(|it| Mark::from_bytes(it).is_none()),
        };
        self.swap(&name, expected.as_deref(), &to.to_bytes(), 0)
    }
}
