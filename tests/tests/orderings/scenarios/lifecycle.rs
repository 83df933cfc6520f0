//! Timeout, cancellation, response and resume, for concurrent calls in one legacy HTTP session.
//!
//! The model: a call's outcome is the first of its response, its cancellation, its timeout, a break
//! before any event id, and closing.
//! The server goes on talking whether or not the client still listens.

use std::time::Duration;

use mcp_proto::Instant;
use mcp_proto::client::{Action, CallId, Era, ErrorKind, Event, ExchangeId, Request};
use mcp_proto::sim::Tape;
use mcp_proto::wire::{HttpMethod, Message, RequestId, header, method};

use crate::explore::{Outcome, World, check, explore};
use crate::peer::{Peer, object, outcome, posted, result};

/// The server's `retry` lets each call resume once, and perhaps twice, before its timeout.
const RETRY: Duration = Duration::from_secs(2);
const TIMEOUTS: [Duration; 3] =
    [Duration::from_secs(3), Duration::from_secs(4), Duration::from_secs(5)];

#[derive(Clone, Copy, Debug)]
enum Move {
    SendEventId(usize),
    Respond(usize),
    BreakStream(usize),
    Cancel(usize),
    WaitForNextTimer,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Result,
    Cancelled,
    Timeout,
    Broken,
}

#[derive(Clone, Debug)]
struct Call {
    id: RequestId,
    /// The exchange that the server can still write to, and whether its head is out.
    stream: Option<(ExchangeId, bool)>,
    has_event_id: bool,
    responded: bool,
    cancelled: bool,
    /// The model.
    resume_at: Option<Instant>,
    end: Option<End>,
}

#[derive(Clone)]
struct Lifecycle {
    peer: Peer,
    calls: Vec<Call>,
    may_close: bool,
}

impl Lifecycle {
    fn new(calls: usize, may_close: bool, tape: Option<&Tape>) -> Self {
        let mut peer = Peer::connected(Era::Legacy, tape);
        let calls = (0..calls).map(|call| {
            let mut request = Request::new(method::TOOLS_CALL, object(r#"{"name":"slow"}"#));
            request.timeout = Some(TIMEOUTS[call]);
            let sent =
                posted(&peer.tell(Event::call(CallId(call as u64), request)).unwrap()).unwrap();
            Call {
                id: sent.id,
                stream: Some((sent.exchange, false)),
                has_event_id: false,
                responded: false,
                cancelled: false,
                resume_at: None,
                end: None,
            }
        });
        let calls = calls.collect();
        Self { peer, calls, may_close }
    }

    fn write(&mut self, call: usize, text: String) -> crate::peer::Actions {
        let (exchange, begun) = self.calls[call].stream.as_mut().expect("a stream");
        if !std::mem::replace(begun, true) {
            self.peer.begin_stream(*exchange)?;
        }
        self.peer.tell(Event::body(*exchange, text))
    }

    /// Compares what one move did to a call with what the model says that it should.
    fn judge(&mut self, index: usize, cause: Option<End>, actions: &[Action]) -> Outcome {
        let (now, call) = (self.peer.now, &mut self.calls[index]);
        let timed_out = (now.since_origin() >= TIMEOUTS[index]).then_some(End::Timeout);
        let expected = timed_out.or(cause).filter(|_| call.end.is_none());
        call.end = call.end.or(expected);
        let actual = outcome(actions, index as u64).map(|outcome| match outcome {
            Ok(_) => End::Result,
            Err(error) if error.kind == ErrorKind::Cancelled => End::Cancelled,
            Err(error) if matches!(error.kind, ErrorKind::Timeout(_)) => End::Timeout,
            Err(_) => End::Broken,
        });
        check!(actual == expected, "call {index} should end as {expected:?}, not {actual:?}");

        let (mut cancellations, mut resumed) = (0, false);
        for action in actions {
            let Action::Http { exchange, call: owner, head, body, .. } = action else { continue };
            if head.method == HttpMethod::Get && *owner == Some(CallId(index as u64)) {
                let from = head.headers.get(header::LAST_EVENT_ID);
                check!(from == Some(&index.to_string()), "call {index} resumes from {from:?}");
                (call.stream, resumed) = (Some((*exchange, false)), true);
            } else if let Ok(Message::Notification(notice)) = Message::decode(body.clone(), 8) {
                let about = notice.params.field::<RequestId>("requestId")?;
                cancellations += usize::from(about.as_ref() == Some(&call.id));
            }
        }
        let due = call.resume_at.take_if(|at| *at <= now).is_some() && call.end.is_none();
        check!(resumed == due, "call {index} is due to resume: {due}, and resumes: {resumed}");
        let owed = usize::from(expected.is_some_and(|end| end != End::Result));
        check!(cancellations == owed, "call {index} is cancelled {cancellations} times");
        Ok(())
    }
}

impl World for Lifecycle {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            let can_write = call.stream.is_some() && !call.responded;
            let is_heard = can_write && call.end.is_none();
            moves.extend((is_heard && !call.has_event_id).then_some(Move::SendEventId(index)));
            moves.extend(can_write.then_some(Move::Respond(index)));
            moves.extend(call.stream.map(|_| Move::BreakStream(index)));
            moves.extend((!call.cancelled).then_some(Move::Cancel(index)));
        }
        moves.extend(self.peer.client.poll_timeout().map(|_| Move::WaitForNextTimer));
        moves.extend(self.may_close.then_some(Move::Close));
        moves
    }

    fn apply(&mut self, next: &Move) -> Outcome {
        let (cause, actions) = match *next {
            Move::SendEventId(index) => {
                self.calls[index].has_event_id = true;
                let event = format!("id: {index}\nretry: {}\ndata:\n\n", RETRY.as_millis());
                (None, self.write(index, event)?)
            }
            Move::Respond(index) => {
                self.calls[index].responded = true;
                let event = format!("data: {}\n\n", result(&self.calls[index].id, ""));
                (Some((index, End::Result)), self.write(index, event)?)
            }
            Move::BreakStream(index) => {
                let call = &mut self.calls[index];
                let (exchange, _) = call.stream.take().expect("a stream");
                call.resume_at = call.has_event_id.then_some(self.peer.now + RETRY);
                let cause = (!call.has_event_id).then_some((index, End::Broken));
                (cause, self.peer.tell(Event::failed(exchange, true, "reset"))?)
            }
            Move::Cancel(index) => {
                self.calls[index].cancelled = true;
                (
                    Some((index, End::Cancelled)),
                    self.peer.tell(Event::cancel(CallId(index as u64)))?,
                )
            }
            Move::WaitForNextTimer => (None, self.peer.wait()?),
            Move::Close => {
                self.may_close = false;
                (None, self.peer.tell(Event::close())?)
            }
        };
        let closed = matches!(next, Move::Close).then_some(End::Broken);
        for index in 0..self.calls.len() {
            let own = cause.filter(|(call, _)| *call == index).map(|(_, end)| end);
            self.judge(index, own.or(closed), &actions)?;
        }
        // The server acknowledges cancellations at once.
        Ok(self.peer.shake_hands(actions).map(drop)?)
    }

    fn finish(&mut self) -> Outcome {
        Ok(self.peer.client.finish().map(drop)?)
    }
}

#[test]
fn timeout_cancellation_response_and_resume() {
    let start = |tape: Option<&Tape>| Lifecycle::new(2, true, tape);
    explore("timeout, cancel, response, resume, close: 2 calls", 16, start).require(600_000);
}

#[test]
fn timeout_cancellation_response_and_resume_of_three_calls() {
    let start = |tape: Option<&Tape>| Lifecycle::new(3, false, tape);
    explore("timeout, cancel, response, resume: 3 calls", 6, start).require(390_000);
}
