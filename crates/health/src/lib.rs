//! Readings over time, and what they mean.

mod condition;
mod counters;
mod doctor;
mod health_monitor;
mod journal;
mod links;
mod meter;
mod metrics_server;
mod peaks;
mod sampler;
mod slowdown;
mod symptoms;
mod xid;

pub use doctor::examine;
pub use health_monitor::{Activity, Alarm, HEALTH_MONITOR_INTERVAL, HealthMonitor, Limits};
pub use journal::Journal;
pub use links::{Neighbours, fabric_manager};
pub use meter::{Meter, Usage};
pub use metrics_server::{MetricsServer, listen_address};
pub use peaks::{DevicePeak, Peaks};
pub use sampler::{Sample, Sampler};
pub use symptoms::Symptoms;
