//! A blocking driver of the client machine, for a server that closes each socket after a response.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use mcp_proto::Instant;
use mcp_proto::client::{Action, Client, Config, Era, Event, ExchangeId, Notice, TransportKind};
use ureq_proto::parser::try_parse_response;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct HttpClient {
    machine: Client,
    start: std::time::Instant,
    address: String,
    sockets: HashMap<ExchangeId, TcpStream>,
    report: Sender<Event>,
    events: Receiver<Event>,
}

impl HttpClient {
    pub(crate) fn connect(address: &str, era: Era) -> Self {
        let mut config =
            Config::new(TransportKind::http(&format!("http://{address}/mcp")), "t", "1");
        config.era = era;
        let (report, events) = mpsc::channel();
        let mut client = Self {
            machine: Client::new(config),
            start: std::time::Instant::now(),
            address: address.into(),
            sockets: HashMap::new(),
            report,
            events,
        };
        client.handle(Event::connect());
        let Action::Notice(Notice::Connected(peer)) = client.next() else { panic!("no handshake") };
        assert_eq!(peer.version.is_modern(), era != Era::Legacy);
        client
    }

    pub(crate) fn handle(&mut self, event: Event) {
        self.machine.handle(self.now(), event);
    }

    /// Does the IO until there is an action for the application.
    pub(crate) fn next(&mut self) -> Action {
        let given_up = self.now() + PATIENCE;
        loop {
            match self.machine.poll_action() {
                Some(Action::Http { exchange, head, body, .. }) => {
                    let mut text = format!("{} /mcp HTTP/1.1\r\n", head.method.as_str());
                    text.extend(head.headers.iter().flat_map(|(k, v)| [k, ": ", v, "\r\n"]));
                    text += &format!("host: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
                    let mut socket = TcpStream::connect(&self.address).unwrap();
                    socket.write_all(&[text.as_bytes(), &body].concat()).unwrap();
                    self.sockets.insert(exchange, socket.try_clone().unwrap());
                    let report = self.report.clone();
                    thread::spawn(move || receive(socket, exchange, &report));
                }
                Some(Action::Abort { exchange }) => {
                    _ = self.sockets[&exchange].shutdown(Shutdown::Both);
                }
                Some(Action::Notice(Notice::Notification { .. })) => {}
                Some(action) => return action,
                None => {
                    assert!(self.now() < given_up, "nothing happened");
                    let wait = self.machine.poll_timeout().unwrap_or(given_up) - self.now();
                    let event = self.events.recv_timeout(wait).unwrap_or_else(|_| Event::tick());
                    self.handle(event);
                }
            }
        }
    }

    fn now(&self) -> Instant {
        Instant::from_elapsed(self.start.elapsed())
    }
}

fn receive(mut socket: TcpStream, exchange: ExchangeId, report: &Sender<Event>) {
    let (mut input, mut piece, mut has_head) = (Vec::new(), [0; 4096], false);
    while let Ok(size @ 1..) = socket.read(&mut piece) {
        input.extend(&piece[..size]);
        if !has_head && let Some((used, head)) = try_parse_response::<32>(&input).unwrap() {
            _ = report.send(Event::head(exchange, (&head.into_parts().0).into()));
            input.drain(..used);
            has_head = true;
        }
        if has_head {
            _ = report.send(Event::body(exchange, std::mem::take(&mut input)));
        }
    }
    _ = report.send(Event::end(exchange));
}
