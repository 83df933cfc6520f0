//! A stand-in for the user's browser, for authorization servers that consent without a form.

use http::header::LOCATION;
use http::{StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

/// Gets `url` and follows its redirects. Gives the last status.
pub async fn browse(url: &str) -> Result<StatusCode, Box<dyn std::error::Error + Send + Sync>> {
    let client = Client::builder(TokioExecutor::new()).build_http::<String>();
    let mut url: Uri = url.parse()?;
    loop {
        let response = client.get(url).await?;
        match response.headers().get(LOCATION) {
            Some(location) => url = location.as_bytes().try_into()?,
            None => return Ok(response.status()),
        }
    }
}

/// Browses in the background, as opening a real browser would.
pub fn open(url: &str) {
    let url = url.to_owned();
    tokio::spawn(async move {
        if let Err(error) = browse(&url).await {
            eprintln!("the browser failed: {error}");
        }
    });
}
