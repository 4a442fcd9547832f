//! Decides from the flags how this node finds the others, and whether that takes torch's agent.

use std::time::Duration;

use accelkit_model::{Code, Problem};
use accelkit_worker::launch::Rendezvous;
use accelkit_worker::{Cluster, ClusterRequest};

use super::flags::{NodeFlags, NodeRange, duration_or_zero};

const STATIC: &str = "static";
const C10D: &str = "c10d";
const EXIT_BARRIER: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) struct Nodes {
    pub cluster: Cluster,
    pub rendezvous: Option<Rendezvous>,
    pub warnings: Vec<Problem>,
}

/// The warning for a flag that was given and changes nothing.
pub(super) fn unused(flag: &str, because: &str) -> Problem {
    Problem::new(Code::Usage, format!("{flag} has no effect, because {because}"), "Leave it out.")
}

fn usage(message: &str, remedy: &str) -> Problem {
    Problem::new(Code::Usage, message, remedy)
}

/// `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
fn split_endpoint(endpoint: &str) -> Result<(String, Option<u16>), Problem> {
    let (host, port) = match endpoint.rsplit_once(':').filter(|_| !endpoint.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse())),
        None => (endpoint, None),
    };
    match (unbracketed(host), port.transpose()) {
        (host, Ok(port)) if !host.is_empty() && !host.contains('/') => Ok((host, port)),
        _ => Err(usage(&format!("--rdzv-endpoint is {endpoint:?}"), "Write HOST or HOST:PORT.")),
    }
}

fn unbracketed(host: &str) -> String {
    host.trim_start_matches('[').trim_end_matches(']').to_owned()
}

impl NodeFlags {
    pub(super) fn resolve(&self, max_restarts: u32) -> Result<Nodes, Problem> {
        let mut nodes = self.arrange(max_restarts)?;
        if let Some(id) = self.rdzv_id.as_ref().filter(|id| !id.is_empty()) {
            nodes.cluster.run_id.clone_from(id);
        }
        if nodes.rendezvous.is_none() {
            let given = [
                ("--rdzv-conf", self.rdzv_conf.as_ref().is_some_and(|it| !it.is_empty())),
                ("--exit-barrier-timeout", self.exit_barrier_timeout.is_some()),
                ("--event-log-handler", self.event_log_handler != "null"),
                ("--local-addr", self.local_addr.iter().any(|it| *it != nodes.cluster.address)),
            ];
            nodes.warn(&given, "this job needs no rendezvous");
        }
        Ok(nodes)
    }

    fn endpoint(&self) -> Option<&str> {
        self.rdzv_endpoint.as_deref().map(str::trim).filter(|it| !it.is_empty())
    }

    fn masters(&self) -> [(&'static str, bool); 2] {
        [
            ("--master-addr", self.master_addr.is_some()),
            ("--master-port", self.master_port.is_some()),
        ]
    }

    fn arrange(&self, max_restarts: u32) -> Result<Nodes, Problem> {
        let is_range = self.nnodes.is_some_and(|it| it.min < it.max);
        let backend = self.rdzv_backend.as_deref().unwrap_or(if is_range { C10D } else { STATIC });
        if self.standalone {
            self.standalone()
        } else if backend != STATIC {
            self.elastic(backend)
        } else if is_range {
            let message = "the static backend cannot have a range of nodes";
            Err(usage(message, "Pass --rdzv-backend c10d, or one number to --nnodes."))
        } else {
            self.fixed(max_restarts)
        }
    }

    fn alone(&self, port: Option<u16>) -> Result<Nodes, Problem> {
        let address = self.master_addr.as_deref().or(self.local_addr.as_deref()).map(unbracketed);
        let request = ClusterRequest { nodes: Some(1), node_rank: None, address, port };
        let mut nodes = Nodes::of(Cluster::find(&request)?, None);
        nodes.warn(&[("--node-rank", self.node_rank > Some(0))], "there is one node");
        Ok(nodes)
    }

    fn standalone(&self) -> Result<Nodes, Problem> {
        if self.nnodes.is_some_and(|it| it.min > 1) {
            let message = "--standalone is one node, and --nnodes asks for more";
            return Err(usage(message, "Leave one of them out."));
        }
        let mut nodes = self.alone(self.master_port)?;
        let given = [
            ("--nnodes", self.nnodes.is_some_and(|it| it.max > 1)),
            ("--rdzv-backend", self.rdzv_backend.is_some()),
            ("--rdzv-endpoint", self.endpoint().is_some()),
        ];
        nodes.warn(&given, "of --standalone");
        Ok(nodes)
    }

    /// Each node has been told its rank. Only a restart needs them to talk.
    fn fixed(&self, max_restarts: u32) -> Result<Nodes, Problem> {
        let endpoint = self.endpoint().map(split_endpoint).transpose()?;
        let (host, port) = endpoint.map_or((None, None), |(host, port)| (Some(host), port));
        let overruled = [
            ("--master-addr", self.master_addr.is_some() && host.is_some()),
            ("--master-port", self.master_port.is_some() && port.is_some()),
        ];
        let cluster = Cluster::find(&ClusterRequest {
            nodes: self.nnodes.map(|it| it.max),
            node_rank: self.node_rank,
            address: host.or(self.master_addr.as_deref().map(unbracketed)),
            port: port.filter(|port| *port != 0).or(self.master_port),
        })?;
        let rendezvous = if cluster.nodes > 1 && max_restarts > 0 {
            let range = NodeRange { min: cluster.nodes, max: cluster.nodes };
            let mut rendezvous = self.rendezvous(C10D, endpoint_of(&cluster), range)?;
            let is_host = (cluster.node_rank == 0).to_string();
            rendezvous.config.entry("is_host".to_owned()).or_insert(is_host);
            // Node 0 may start much later than the others, as with torch's static backend.
            let patience =
                rendezvous.config.get("timeout").map_or("900", String::as_str).to_owned();
            rendezvous.config.entry("read_timeout".to_owned()).or_insert(patience);
            rendezvous.fixed_rank = Some((cluster.node_rank, cluster.address.clone()));
            Some(rendezvous)
        } else {
            None
        };
        let mut nodes = Nodes::of(cluster, rendezvous);
        nodes.warn(&overruled, "of --rdzv-endpoint");
        Ok(nodes)
    }

    /// torch orders the nodes.
    fn elastic(&self, backend: &str) -> Result<Nodes, Problem> {
        let step = Cluster::nodes_of_step()?;
        let count = step.unwrap_or(1);
        let range = self.nnodes.unwrap_or(NodeRange { min: count, max: count });
        let host = self.endpoint().filter(|_| backend == C10D).map(split_endpoint).transpose()?;
        let is_local =
            |(host, _): &(String, _)| ["localhost", "127.0.0.1", "::1"].contains(&&**host);
        if backend == C10D && range.max == 1 && host.iter().all(is_local) {
            return self.alone(self.master_port);
        }
        let (mut cluster, endpoint) = match self.endpoint() {
            Some(endpoint) => (Cluster::alone()?, endpoint.to_owned()),
            None if step < Some(2) && self.master_addr.is_none() => {
                let message = "the nodes of a rendezvous need a place to meet";
                return Err(usage(message, "Pass --rdzv-endpoint HOST:PORT."));
            }
            None => {
                // Only node 0's address and port are wanted of it.
                let first = Cluster::find(&ClusterRequest {
                    nodes: Some(range.max.max(2)),
                    node_rank: Some(0),
                    address: self.master_addr.as_deref().map(unbracketed),
                    port: self.master_port,
                })?;
                (Cluster::alone()?, endpoint_of(&first))
            }
        };
        "none".clone_into(&mut cluster.run_id);
        let mut nodes = Nodes::of(cluster, Some(self.rendezvous(backend, endpoint, range)?));
        nodes.warn(&[("--node-rank", self.node_rank.is_some())], "the rendezvous orders the nodes");
        if self.endpoint().is_some() {
            nodes.warn(&self.masters(), "of --rdzv-endpoint");
        }
        Ok(nodes)
    }

    fn rendezvous(
        &self,
        backend: &str,
        endpoint: String,
        range: NodeRange,
    ) -> Result<Rendezvous, Problem> {
        const VARIABLE: &str = "TORCH_ELASTIC_EXIT_BARRIER_TIMEOUT";
        let inherited = std::env::var(VARIABLE).ok().filter(|it| !it.is_empty()).map(|text| {
            duration_or_zero(&text).map_err(|advice| {
                let message = format!("{VARIABLE} is {text:?}");
                Problem::new(Code::BadSetting, message, format!("Unset it, or {advice}."))
            })
        });
        let barrier = self.exit_barrier_timeout.or(inherited.transpose()?).unwrap_or(EXIT_BARRIER);
        Ok(Rendezvous {
            backend: backend.to_owned(),
            endpoint,
            min_nodes: range.min,
            max_nodes: range.max,
            config: self.rdzv_conf.clone().unwrap_or_default(),
            local_address: self.local_addr.clone(),
            fixed_rank: None,
            monitor_seconds: self.monitor_interval.as_secs_f64(),
            exit_barrier_seconds: barrier.as_secs_f64(),
            event_log_handler: self.event_log_handler.clone(),
        })
    }
}

fn endpoint_of(Cluster { address, port, .. }: &Cluster) -> String {
    if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}

impl Nodes {
    fn of(cluster: Cluster, rendezvous: Option<Rendezvous>) -> Self {
        Self { cluster, rendezvous, warnings: Vec::new() }
    }

    /// Of each flag that was given.
    fn warn(&mut self, flags: &[(&str, bool)], because: &str) {
        let given = flags.iter().filter(|(_, is_given)| *is_given);
        self.warnings.extend(given.map(|(flag, _)| unused(flag, because)));
    }
}
