//! The simulator as a driver: it carries out both sides' actions, and decides nothing.

use alloc::rc::Rc;
use alloc::vec;

use super::network::{Down, End, Piece, Up, Wire};
use super::{ClientId, Link, Sim};
use crate::client::{
    self, ExchangeId, PipeId, Stop, StoreAnswer, StoreId, StoreOperation, StoreOutcome,
};
use crate::server::{self, ConnectionId, DispatchId};
use crate::sim::violation::Verdict;
use crate::wire::header;

impl Sim {
    pub(super) fn tell_client(&mut self, id: ClientId, event: client::Event) -> Verdict {
        use client::Action;
        for action in Rc::make_mut(&mut self.hosts[id.0].client).handle(self.now, event)? {
            match action {
                Action::Open { pipe } => {
                    let connection = self.server.open(self.hosts[id.0].principal.clone())?;
                    let server = Some((connection, None));
                    self.wires.insert(
                        Link(id, pipe.0),
                        Wire { server, is_pipe: true, ..Wire::default() },
                    );
                }
                Action::Write { pipe, bytes } => {
                    self.send_up(Link(id, pipe.0), Up::Bytes(Piece::new(bytes, true)));
                }
                Action::Stop { pipe, how: Stop::EndInput } => {
                    self.send_up(Link(id, pipe.0), Up::InputEnded);
                }
                Action::Stop { how: Stop::Terminate, .. } => {}
                Action::Stop { pipe: PipeId(number), how: Stop::Kill }
                | Action::Abort { exchange: ExchangeId(number) } => {
                    self.wires.entry(Link(id, number)).and_modify(Wire::hang_up);
                }
                Action::Http { exchange, mut head, body, .. } => {
                    head.headers.push(header::HOST, "localhost");
                    let up = [Up::Request(head, body)].into();
                    self.wires.insert(Link(id, exchange.0), Wire { up, ..Wire::default() });
                }
                Action::Store(request) => {
                    drop(self.store_requests.insert((id, request.id), request))
                }
                action => self.hosts[id.0].for_application.push_back(action),
            }
        }
        Ok(())
    }

    /// Carries out the server's actions, and forgets the links that are over.
    pub(super) fn carry(&mut self) -> Verdict {
        use server::{Action, Event};
        while let Some((connection, action)) = self.server.poll_action() {
            let last = |bytes| [Down::Bytes(Piece::new(bytes, false)), Down::End];
            let lent = |bytes| [Down::Bytes(Piece::new(bytes, true))];
            match action {
                Action::Dispatch(request) => {
                    self.tool_calls.dispatched(&request)?;
                    let script = (self.handler)(&request, &self.published);
                    if !script.is_empty() {
                        self.scripts.insert((connection, request.dispatch()), script.into());
                    }
                }
                Action::Resolve(request) => {
                    let answer = Event::resolved(request.dispatch(), request.principal().cloned());
                    self.scripts.insert((connection, request.dispatch()), vec![answer].into());
                }
                // A handler may not stop at once, so its script goes on.
                Action::Cancel(_) | Action::Hub(_) | Action::Notice(_) => {}
                Action::Read => self.on_wire((connection, None), |wire| wire.reading = true),
                Action::Write(bytes) => {
                    self.on_wire((connection, None), |wire| wire.send_down(lent(bytes)));
                }
                Action::Begin { exchange, head } => {
                    let end = (connection, Some(exchange));
                    self.on_wire(end, |wire| wire.send_down([Down::Head(head)]));
                }
                Action::Send { exchange, bytes } => {
                    self.on_wire((connection, Some(exchange)), |wire| wire.send_down(lent(bytes)));
                }
                Action::Respond { exchange, response } => {
                    self.on_wire((connection, Some(exchange)), |wire| {
                        wire.send_down([Down::Head(response.head)]);
                        wire.close(last(response.body));
                    });
                }
                Action::End { exchange, bytes } => {
                    self.on_wire((connection, Some(exchange)), |wire| wire.close(last(bytes)));
                }
                Action::Closed => {
                    self.scripts.retain(|(at, _), _| *at != connection);
                    self.on_wire((connection, None), |wire| wire.close([Down::End]));
                }
            }
        }
        self.wires.retain(|_, wire| !wire.is_spent());
        Ok(())
    }

    pub(super) fn go_up(&mut self, link: Link) -> Verdict {
        use server::Event;
        let Some(wire) = self.wires.get_mut(&link).filter(|wire| wire.can_go_up()) else {
            return Ok(());
        };
        match (wire.up.pop_front(), wire.server) {
            (Some(Up::Request(head, body)), _) => {
                let principal = self.hosts[link.0.0].principal.clone();
                let (connection, exchange) = self.server.request(head, body, principal)?;
                wire.server = Some((connection, Some(exchange)));
                Ok(())
            }
            (Some(Up::Bytes(piece)), Some((connection, _))) => {
                wire.reading = false;
                self.server.handle(connection, [Event::read(piece.bytes)])?;
                match piece.credited {
                    true => self.tell_client(link.0, client::Event::written(PipeId(link.1))),
                    false => Ok(()),
                }
            }
            (Some(Up::InputEnded), Some((connection, _))) => {
                self.server.handle(connection, [Event::input_ended()])
            }
            (Some(Up::Gone), Some((connection, exchange))) => {
                wire.server = None;
                self.server
                    .handle(connection, [exchange.map_or(Event::broken(), Event::disconnected)])
            }
            _ => Ok(()),
        }
    }

    /// Delivers one write of the server's. A head or an end that is next to it comes with it.
    pub(super) fn go_down(&mut self, link: Link) -> Verdict {
        while let Some(wire) = self.wires.get_mut(&link)
            && let Some(item) = wire.down.pop_front()
        {
            let pauses = matches!(&item, Down::Bytes(piece) if piece.credited || piece.partial);
            if let (Down::Bytes(Piece { credited: true, .. }), Some((connection, exchange))) =
                (&item, wire.server)
            {
                let credit = exchange.map_or(server::Event::written(), server::Event::sent);
                self.server.handle(connection, [credit])?;
            }
            match wire.is_pipe {
                true => self.arrive_on_pipe(link, item)?,
                false => self.arrive_on_exchange(link, item)?,
            }
            if pauses {
                break;
            }
        }
        Ok(())
    }

    fn arrive_on_pipe(&mut self, Link(client, number): Link, item: Down) -> Verdict {
        let pipe = PipeId(number);
        let error = match item {
            Down::Bytes(piece) => {
                return self.tell_client(client, client::Event::read(pipe, piece.bytes));
            }
            Down::Head(_) | Down::End => None,
            Down::Broken { .. } => Some("the link was cut".into()),
        };
        self.tell_client(client, client::Event::pipe_ended(pipe, error))?;
        match self.hosts[client.0].has_child {
            true => self.tell_client(client, client::Event::exited(pipe, "exit status: 0")),
            false => Ok(()),
        }
    }

    fn arrive_on_exchange(&mut self, Link(client, number): Link, item: Down) -> Verdict {
        let exchange = ExchangeId(number);
        let event = match item {
            Down::Head(head) => client::Event::head(exchange, head),
            Down::Bytes(piece) if piece.bytes.is_empty() => return Ok(()),
            Down::Bytes(piece) => client::Event::body(exchange, piece.bytes),
            Down::End => client::Event::end(exchange),
            Down::Broken { arrived } => {
                client::Event::failed(exchange, arrived, "the link was cut")
            }
        };
        self.tell_client(client, event)
    }

    pub(super) fn run_script(&mut self, connection: ConnectionId, dispatch: DispatchId) -> Verdict {
        let Some(mut script) = self.scripts.remove(&(connection, dispatch)) else { return Ok(()) };
        let event = script.pop_front();
        if !script.is_empty() {
            self.scripts.insert((connection, dispatch), script);
        }
        self.server.handle(connection, event)
    }

    /// The store never expires an entry, which the client must not rely on.
    pub(super) fn answer_from_store(
        &mut self,
        client: ClientId,
        id: StoreId,
        works: bool,
    ) -> Verdict {
        let Some(request) = self.store_requests.remove(&(client, id)) else { return Ok(()) };
        let outcome = match request.operation {
            _ if !works => StoreOutcome::Failed,
            StoreOperation::Get => self
                .store
                .get(&request.key)
                .cloned()
                .map_or(StoreOutcome::Done, StoreOutcome::Found),
            StoreOperation::Put { value, .. } => {
                self.store.insert(request.key, value);
                StoreOutcome::Done
            }
            StoreOperation::Delete => {
                self.store.remove(&request.key);
                StoreOutcome::Done
            }
        };
        let unix_ms = self.now.since_origin().as_millis() as u64;
        self.tell_client(client, client::Event::store(StoreAnswer::new(id, outcome, unix_ms)))
    }

    pub(super) fn evict(&mut self, connection: ConnectionId) {
        self.server.drop_connection(connection);
        self.scripts.retain(|(at, _), _| *at != connection);
        let its = |wire: &&mut Wire| wire.server.is_some_and(|(at, _)| at == connection);
        self.wires.values_mut().filter(its).for_each(Wire::lose_server);
    }

    fn send_up(&mut self, link: Link, item: Up) {
        if let Some(wire) = self.wires.get_mut(&link).filter(|it| it.server.is_some() && !it.deaf) {
            wire.up.push_back(item);
        }
    }

    fn on_wire(&mut self, end: End, act: impl FnOnce(&mut Wire)) {
        if let Some(wire) = self.wires.values_mut().find(|wire| wire.server == Some(end)) {
            act(wire);
        }
    }
}
