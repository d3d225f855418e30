//! The adapter for axum.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use futures_util::StreamExt;

use super::{Receiver, Rejection, Reply};

/// Past the limit, this much is read and dropped. A sender that is cut off never sees the 413, and retries.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

impl Receiver {
    /// A POST route for axum 0.8 (feature `axum`). It holds no more of a body than the verifier's limit.
    pub fn into_route<S: Clone + Send + Sync + 'static>(self) -> MethodRouter<S> {
        let receiver = Arc::new(self);
        post(move |request: Request| async move { receiver.serve(request).await })
    }

    async fn serve(&self, request: Request) -> Response {
        let ((head, body), limit) = (request.into_parts(), self.verifier.body_limit);
        let (mut chunks, mut kept, mut size) = (body.into_data_stream(), Vec::new(), 0_usize);
        while size <= limit.saturating_add(MAX_DISCARDED_BYTES)
            && let Some(chunk) = chunks.next().await
        {
            // Not 400, which a sender takes as final.
            let Ok(chunk) = chunk else { return StatusCode::REQUEST_TIMEOUT.into_response() };
            size += chunk.len();
            if size <= limit {
                kept.extend_from_slice(&chunk);
            }
        }
        let verified = match size <= limit {
            true => self.verifier.verify(|name| head.headers.get(name)?.to_str().ok(), &kept),
            false => Err(Rejection::TooLarge),
        };
        self.reply(verified).await.into_response()
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, self.retry_after().map(|seconds| [(RETRY_AFTER, seconds)]), self.text()).into_response()
    }
}
