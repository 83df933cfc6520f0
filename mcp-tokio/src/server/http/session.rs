//! A legacy session's driver, which its requests run themselves whenever it is free.
//!
//! Left to the session's own task, a burst of requests would all be read before any is answered.
//! Their buffers would then be held, and given back to the system, all at once.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Waker};

use super::carry_out;
use crate::server::driver::{Driver, Mail};

pub(crate) struct Session(Mutex<State>);

struct State {
    driver: Box<Driver>,
    /// Whoever polls the driver, it is the session's task that waits for mail and timers.
    task: Option<Waker>,
}

impl Session {
    pub(super) fn spawn(mut driver: Box<Driver>) {
        let session = Arc::new_cyclic(|session| {
            driver.link().offer(session.clone());
            Self(Mutex::new(State { driver, task: None }))
        });
        tokio::spawn(poll_fn(move |task| {
            let state = &mut *session.0.lock().unwrap_or_else(PoisonError::into_inner);
            state.task = Some(task.waker().clone());
            carry_out(&mut state.driver, task)
        }));
    }

    /// Acts on `mail` at once, or gives it back if other work comes first.
    pub(super) fn try_serve(&self, mail: Mail) -> Option<Mail> {
        let Ok(mut state) = self.0.try_lock() else { return Some(mail) };
        match &mut *state {
            State { driver, task: Some(task) } if driver.is_resting() => {
                driver.deliver(mail);
                if carry_out(driver, &mut Context::from_waker(task)).is_ready() {
                    task.wake_by_ref();
                }
                None
            }
            _ => Some(mail),
        }
    }
}
