//! HTTP/1.1 on one socket: a request, and a response that ends when the socket closes.

use std::error::Error;
use std::net::Shutdown;
use std::time::Duration;

use mcp_proto::server::{Action, Config, EndpointEvent, ExchangeId, Refusal};
use mcp_proto::wire::{Headers, HttpResponse, RequestHead, ResponseHead};
use smol::channel::Receiver;
use smol::future::FutureExt;
use smol::io::{self, AsyncReadExt, AsyncWriteExt};
use smol::{Timer, net::TcpStream};
use ureq_proto::server::{RecvRequestResult, Reply};

pub(crate) const PATH: &str = "/mcp";
const MAX_HEAD_BYTES: usize = 64 << 10;

type Outcome<T> = Result<T, Box<dyn Error>>;

pub(crate) async fn serve(
    mut stream: TcpStream,
    exchange: ExchangeId,
    config: &Config,
    actions: Receiver<Action>,
    tell: impl AsyncFn(EndpointEvent),
) -> Outcome<()> {
    stream.set_nodelay(true)?;
    let rest = io::copy(stream.clone(), io::sink());
    let hangup = async { Ok(rest.await.map(drop)?) };
    let (head, body) = match receive(&mut stream, config).await {
        Ok(request) => request,
        Err(error) => {
            respond(&mut stream, refusal(&*error)).await?;
            // Closing with input unread would reset the connection, and could lose the response.
            stream.shutdown(Shutdown::Write)?;
            return within(config.timeouts.body_idle, hangup).await;
        }
    };
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| error.to_string())?;
    tell(EndpointEvent::request(exchange, head, body, None, random)).await;

    let relay = async {
        loop {
            match actions.recv().await? {
                Action::Respond { response, .. } => return respond(&mut stream, response).await,
                Action::Begin { head, .. } => write_head(&mut stream, &head).await?,
                Action::Send { bytes, .. } => {
                    stream.write_all(&bytes).await?;
                    tell(EndpointEvent::sent(exchange)).await;
                }
                Action::End { bytes, .. } => return Ok(stream.write_all(&bytes).await?),
                _ => {}
            }
        }
    };
    relay.or(hangup).await
}

async fn receive(stream: &mut TcpStream, config: &Config) -> Outcome<(RequestHead, Vec<u8>)> {
    let (mut parser, mut input) = (Reply::new()?, Vec::new());
    let head = async {
        loop {
            if let (used, Some(request)) = parser.try_request(&input)? {
                input.drain(..used);
                return Ok(request.into_parts().0);
            }
            read_more(stream, &mut input).await?;
        }
    };
    let head = within(config.timeouts.head, head).await?;
    if head.uri.path() != PATH {
        return Err(Refusal::UnknownPath.into());
    }

    let (mut body, mut piece) = (Vec::new(), vec![0; 16 << 10]);
    let mut parser = match parser.proceed() {
        Some(RecvRequestResult::RecvBody(parser)) => parser,
        Some(RecvRequestResult::Send100(parser)) => {
            let (size, parser) = parser.accept(&mut piece)?;
            stream.write_all(&piece[..size]).await?;
            parser
        }
        _ => return Ok(((&head).into(), body)),
    };
    let whole = async {
        while !parser.is_ended() {
            let (used, size) = parser.read(&input, &mut piece)?;
            input.drain(..used);
            body.extend(&piece[..size]);
            config.limits.check_body(body.len(), 0)?;
            if used == 0 {
                within(config.timeouts.body_idle, read_more(stream, &mut input)).await?;
            }
        }
        Ok(((&head).into(), body))
    };
    within(config.timeouts.body, whole).await
}

async fn read_more(stream: &mut TcpStream, input: &mut Vec<u8>) -> Outcome<()> {
    if input.len() > MAX_HEAD_BYTES {
        return Err("the request's head is over 64 KiB".into());
    }
    let mut piece = [0; 8 << 10];
    let size = stream.read(&mut piece).await?;
    input.extend(&piece[..size]);
    if size == 0 { Err("the request broke off".into()) } else { Ok(()) }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let late = async {
        Timer::after(limit).await;
        Err(Refusal::TooSlow.into())
    };
    work.or(late).await
}

fn refusal(error: &(dyn Error + 'static)) -> HttpResponse {
    match error.downcast_ref::<Refusal>() {
        Some(&refusal) => refusal.into(),
        None => HttpResponse::new(ResponseHead::new(400, Headers::new()), error.to_string().into()),
    }
}

async fn respond(stream: &mut TcpStream, mut response: HttpResponse) -> Outcome<()> {
    response.head.headers.push("content-length", response.body.len().to_string());
    write_head(stream, &response.head).await?;
    Ok(stream.write_all(&response.body).await?)
}

async fn write_head(stream: &mut TcpStream, head: &ResponseHead) -> Outcome<()> {
    let mut text = format!("HTTP/1.1 {} \r\nconnection: close\r\n", head.status);
    text.extend(head.headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
    Ok(stream.write_all((text + "\r\n").as_bytes()).await?)
}
