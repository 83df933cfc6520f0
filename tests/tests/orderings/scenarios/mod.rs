//! The exhaustive suite. Each test runs every ordering of one scenario, and requires that there
//! were at least so many, so that a scenario cannot dwindle unnoticed.

mod admission;
mod lifecycle;
mod stale_writes;
mod whole_system;
