//! What a launcher is asked to do.

use std::time::Duration;

use accelkit_model::Problem;
use accelkit_os::JobSignal;

use super::{Entrypoint, LogRequest, Rendezvous};
use crate::{Cluster, Rank};

#[derive(Debug)]
pub struct Launch<'a> {
    pub entrypoint: &'a Entrypoint,
    pub ranks: &'a [Rank],
    /// A rendezvous overrules all of it but the run's id.
    pub cluster: &'a Cluster,
    pub rendezvous: Option<&'a Rendezvous>,
    pub role: &'a str,
    pub max_restarts: u32,
    pub logs: &'a LogRequest,
    pub grace: Grace,
    /// These end the job as SIGTERM does.
    pub ending_signals: &'a [JobSignal],
    /// It is called in another process than the caller's.
    pub report: fn(Report<'_>),
}

/// How long ranks get to end by themselves.
#[derive(Clone, Copy, Debug)]
pub struct Grace {
    /// From our SIGTERM, after a failure, until they are killed.
    pub failure: Duration,
    /// From a signal that ends the job until they are killed.
    pub signal: Duration,
    /// For so long after any other signal, a failure stops no rank.
    pub warning: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum Report<'a> {
    Error(&'a Problem),
    Warning(&'a Problem),
    Note(&'a str),
}
