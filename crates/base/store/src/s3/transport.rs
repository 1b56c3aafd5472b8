//! The HTTP client under `object_store`. Unlike the stock one, it times out on a stall and not on
//! a total, checks a length before it allocates, follows no redirect, and keeps each status.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, RANGE};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;
use reqwest::redirect::Policy;
use reqwest::{Body, Certificate, Client, Request, Response, Url};
use tokio::time::timeout;

use super::settings::is_loopback;
use super::trouble::Trouble;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_STALL: Duration = Duration::from_secs(30);
/// S3 closes a connection after about twenty idle seconds.
const MAX_POOLED_TIME: Duration = Duration::from_secs(15);
const UPLOAD_STEP: usize = 64 << 10;
const MAX_BODY_LEN: u64 = 1 << 30;
const MAX_ERROR_LEN: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Transport {
    /// Honours `HTTPS_PROXY`. Plain HTTP goes direct, since it may carry credentials.
    secure: Client,
    plain: Client,
}

impl Transport {
    pub fn new(certificates: Vec<Certificate>) -> reqwest::Result<Self> {
        let builder = || {
            Client::builder()
                .http1_only()
                .redirect(Policy::none())
                .connect_timeout(CONNECT_TIME)
                .pool_idle_timeout(MAX_POOLED_TIME)
        };
        let plain = builder().no_proxy().tls_certs_only(certificates.clone()).build()?;
        let secure = if certificates.is_empty() {
            builder()
        } else {
            builder().tls_certs_only(certificates)
        };
        // A system without certificates can still use plain HTTP.
        Ok(Self { secure: secure.build().unwrap_or_else(|_| plain.clone()), plain })
    }

    async fn send(&self, request: HttpRequest) -> Result<Response, Trouble> {
        let (head, mut body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|_| Trouble::Nonsense)?;
        let client =
            if url.scheme() == "https" && !is_loopback(&url) { &self.secure } else { &self.plain };
        let mut request = Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        let last_progress = Arc::new(Mutex::new(Instant::now()));
        *request.body_mut() = Some(if let Some(bytes) = body.as_bytes() {
            bytes.clone().into()
        } else {
            request.headers_mut().insert(CONTENT_LENGTH, body.content_length().into());
            let mut steps = Vec::new();
            while let Some(Ok(frame)) = body.frame().await {
                let bytes = frame.into_data().unwrap_or_default();
                steps.extend(bytes.chunks(UPLOAD_STEP).map(|step| bytes.slice_ref(step)));
            }
            let last_progress = last_progress.clone();
            Body::wrap_stream(stream::iter(steps).map(move |step| {
                *last_progress.lock() = Instant::now();
                Ok::<_, std::io::Error>(step)
            }))
        });
        let mut response = std::pin::pin!(client.execute(request));
        loop {
            let left =
                MAX_STALL.checked_sub(last_progress.lock().elapsed()).ok_or(Trouble::Stalled)?;
            if let Ok(response) = timeout(left, &mut response).await {
                return Ok(response?);
            }
        }
    }
}

/// `range_len` is how many bytes the request asked for, if it had a range.
pub async fn receive(
    mut response: Response,
    range_len: Option<u64>,
) -> Result<HttpResponse, Trouble> {
    let status = response.status();
    if !status.is_success() {
        return Err(Trouble::refused(status, &read_body(&mut response, MAX_ERROR_LEN).await?));
    }
    let body = read_body(&mut response, range_len.unwrap_or(u64::MAX).min(MAX_BODY_LEN)).await?;
    // Some servers ignore a range if the object is empty.
    if range_len.is_some() && status == StatusCode::OK && body.is_empty() {
        return Err(Trouble::refused(StatusCode::RANGE_NOT_SATISFIABLE, &[]));
    }
    let mut reply = HttpResponse::new(body.into());
    *reply.status_mut() = status;
    *reply.headers_mut() = std::mem::take(response.headers_mut());
    Ok(reply)
}

pub fn range_len(headers: &HeaderMap) -> Option<u64> {
    let (first, last) =
        headers.get(RANGE)?.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
    let last: u64 = last.parse().unwrap_or(u64::MAX);
    Some(last.checked_sub(first.parse().ok()?)?.saturating_add(1))
}

async fn read_body(response: &mut Response, limit: u64) -> Result<Vec<u8>, Trouble> {
    let announced = response.content_length().unwrap_or(0);
    if announced > limit {
        return Err(Trouble::Nonsense);
    }
    let mut body = Vec::with_capacity(announced as usize);
    while let Some(chunk) =
        timeout(MAX_STALL, response.chunk()).await.map_err(|_| Trouble::Stalled)??
    {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(Trouble::Nonsense);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

impl From<Trouble> for HttpError {
    fn from(trouble: Trouble) -> Self {
        Self::new(HttpErrorKind::Unknown, trouble)
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let range_len = range_len(request.headers());
        Ok(receive(self.send(request).await?, range_len).await?)
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
