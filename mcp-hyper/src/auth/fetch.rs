use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use mcp_tokio::BoxError;

use crate::client::HttpService;

/// Sends a request and reads the whole response, up to `limit` bytes.
pub(super) async fn fetch(
    http: &HttpService,
    request: Request<Bytes>,
    limit: usize,
) -> Result<Response<Bytes>, BoxError> {
    let (head, body) = http.send(request).await?.into_parts();
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(format!("the response is over the limit of {limit} bytes").into())
        }
        Err(error) => Err(error),
    }
}
