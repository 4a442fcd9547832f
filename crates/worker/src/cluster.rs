//! This node's place among the nodes of a job, and where the ranks meet.

use std::net::{Ipv4Addr, TcpListener, ToSocketAddrs};
use std::process::{Command, Stdio};
use std::str::FromStr;

use accelkit_model::{Code, Problem, hostlist, io_cause};
use serde::Deserialize;

/// torchrun's.
const USUAL_PORT: u16 = 29500;
/// Slurm's jobs get these, which lie below the ports that Linux gives to outgoing connections.
const JOB_PORTS: std::ops::Range<u64> = 20_000..29_000;
/// From here up, a step is the batch script or `salloc`'s shell, which runs on one node alone.
const SPECIAL_STEPS: u64 = 0xFFFF_FFF0;

/// What flags have said. The rest comes from Slurm or from torchrun's variables.
#[derive(Clone, Debug, Default)]
pub struct ClusterRequest {
    pub nodes: Option<u32>,
    pub node_rank: Option<u32>,
    pub address: Option<String>,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub nodes: u32,
    pub node_rank: u32,
    pub address: String,
    pub port: u16,
    /// The same on every node.
    pub run_id: String,
    /// Nobody asked for this port: it was found free.
    pub has_any_port: bool,
}

/// This node's part in one attempt at the job.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Round {
    pub nodes: u32,
    pub node_rank: u32,
    pub first_rank: u64,
    pub world_size: u64,
    pub first_role_rank: u64,
    pub role_world_size: u64,
    pub address: String,
    pub port: u16,
    /// Otherwise rank 0 opens the store itself.
    pub agent_has_store: bool,
    pub restarts: u32,
}

impl Round {
    /// Those of torchrun's variables that may change from round to round.
    pub fn variables(&self, local_rank: u64) -> impl Iterator<Item = (String, String)> {
        let numbers = [
            ("RANK", self.first_rank + local_rank),
            ("ROLE_RANK", self.first_role_rank + local_rank),
            ("GROUP_RANK", self.node_rank.into()),
            ("WORLD_SIZE", self.world_size),
            ("ROLE_WORLD_SIZE", self.role_world_size),
            ("GROUP_WORLD_SIZE", self.nodes.into()),
            ("MASTER_PORT", self.port.into()),
            ("TORCHELASTIC_RESTART_COUNT", self.restarts.into()),
        ];
        let words = [
            ("MASTER_ADDR", self.address.as_str()),
            ("TORCHELASTIC_USE_AGENT_STORE", if self.agent_has_store { "True" } else { "False" }),
        ];
        (numbers.map(|(name, value)| (name.to_owned(), value.to_string())).into_iter())
            .chain(words.map(|(name, value)| (name.to_owned(), value.to_owned())))
    }
}

pub(crate) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    pub fn text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.0(name).filter(|value| !value.trim().is_empty()))
    }

    pub fn number<T: FromStr>(&self, names: &[&str]) -> Result<Option<T>, Problem> {
        let found = names.iter().find_map(|name| Some((name, self.text(&[name])?)));
        let parse = |(name, text): (&&str, String)| {
            text.trim().parse().map_err(|_| {
                Problem::new(
                    Code::BadSetting,
                    format!("{name} is {text:?}"),
                    "Unset it, or give it a number.",
                )
            })
        };
        found.map(parse).transpose()
    }
}

pub(crate) struct Step {
    pub nodes: u32,
    pub node_rank: u32,
    pub tasks: u32,
    pub hosts: Option<String>,
    pub job: u64,
    pub number: u64,
}

impl Step {
    /// `None` unless `srun` started this process.
    pub fn of(variables: &Variables<'_>) -> Result<Option<Self>, Problem> {
        let number = variables.number(&["SLURM_STEP_ID"])?;
        let is_script = variables.text(&["ENVIRONMENT"]).is_some_and(|it| it == "BATCH");
        let nodes =
            variables.number(&["SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES"])?;
        let (Some(nodes), Some(node_rank)) = (nodes, variables.number(&["SLURM_NODEID"])?) else {
            return Ok(None);
        };
        if number.map_or(is_script, |number| number >= SPECIAL_STEPS) {
            return Ok(None);
        }
        Ok(Some(Self {
            nodes,
            node_rank,
            tasks: variables.number(&["SLURM_STEP_NUM_TASKS"])?.unwrap_or(nodes),
            hosts: variables.text(&["SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"]),
            job: variables.number(&["SLURM_JOB_ID"])?.unwrap_or(0),
            number: number.unwrap_or(0),
        }))
    }

    fn first_host(&self) -> Result<Option<String>, Problem> {
        let expand = |list: &String| {
            hostlist::expand(list).map_err(|cause| {
                let message = format!("Slurm's list of nodes cannot be read: {cause}");
                Problem::new(Code::BadSetting, message, "Pass --master-addr.")
            })
        };
        Ok(self.hosts.as_ref().map(expand).transpose()?.map(|mut hosts| hosts.swap_remove(0)))
    }
}

impl Cluster {
    pub fn find(request: &ClusterRequest) -> Result<Self, Problem> {
        Self::among(request, &Variables(&|name| std::env::var(name).ok()), reachable)
    }

    /// This node by itself, whatever job runs around it.
    pub fn alone() -> Result<Self, Problem> {
        Self::find(&ClusterRequest { nodes: Some(1), ..ClusterRequest::default() })
    }

    /// The nodes of the Slurm step that started this process, if one did.
    pub fn nodes_of_step() -> Result<Option<u32>, Problem> {
        Ok(Step::of(&Variables(&|name| std::env::var(name).ok()))?.map(|step| step.nodes))
    }

    /// The first, with so many ranks on each node.
    pub(crate) fn round(&self, count: usize) -> Round {
        let [first_rank, world_size] =
            [self.node_rank, self.nodes].map(|nodes| u64::from(nodes) * count as u64);
        Round {
            nodes: self.nodes,
            node_rank: self.node_rank,
            first_rank,
            world_size,
            first_role_rank: first_rank,
            role_world_size: world_size,
            address: self.address.clone(),
            port: self.port,
            agent_has_store: false,
            restarts: 0,
        }
    }

    /// The next, for one node by itself, whose last port may have been taken since.
    pub(crate) fn round_after(&self, restarts: u32, count: usize) -> Result<Round, Problem> {
        let port = if self.has_any_port { free_port()? } else { self.port };
        Ok(Round { port, restarts: restarts + 1, ..self.round(count) })
    }

    fn among(
        request: &ClusterRequest,
        variables: &Variables<'_>,
        reach: fn(String) -> String,
    ) -> Result<Self, Problem> {
        let usage = |message: &str, remedy| Problem::new(Code::Usage, message, remedy);
        let step = Step::of(variables)?.filter(|_| request.nodes != Some(1));
        if step.as_ref().is_some_and(|step| step.tasks > step.nodes) && request.node_rank.is_none()
        {
            return Err(usage(
                "srun started several tasks on a node, and each would start all of that node's ranks",
                "Pass --ntasks-per-node=1 to srun, or --nnodes 1 for separate jobs.",
            ));
        }
        let nodes = request.nodes.or(step.as_ref().map(|step| step.nodes)).unwrap_or(1);
        let node_rank = request.node_rank.or(step.as_ref().map(|step| step.node_rank));
        let node_rank = node_rank
            .or((nodes == 1).then_some(0))
            .filter(|&rank| rank < nodes)
            .ok_or_else(|| {
                usage(
                    &format!("this node needs a rank below {nodes}"),
                    "Pass --node-rank and --nnodes.",
                )
            })?;
        if nodes == 1 {
            // Inherited variables may be those of a job that is running around this one.
            let port = request.port.map_or_else(free_port, Ok)?;
            let address =
                request.address.clone().unwrap_or_else(|| Ipv4Addr::LOCALHOST.to_string());
            let (run_id, has_any_port) = (port.to_string(), request.port.is_none());
            return Ok(Self { nodes, node_rank, address, port, run_id, has_any_port });
        }
        let address = match request.address.clone().or_else(|| variables.text(&["MASTER_ADDR"])) {
            Some(address) => address,
            None => {
                step.as_ref().map(Step::first_host).transpose()?.flatten().map(reach).ok_or_else(
                    || usage("several nodes need the address of the first", "Pass --master-addr."),
                )?
            }
        };
        let of_step = |step: &Step| {
            let offset = step.job.wrapping_mul(101).wrapping_add(step.number)
                % (JOB_PORTS.end - JOB_PORTS.start);
            (JOB_PORTS.start + offset) as u16
        };
        let port =
            request.port.map_or_else(|| variables.number(&["MASTER_PORT"]), |it| Ok(Some(it)))?;
        let port = port.or(step.as_ref().map(of_step)).unwrap_or(USUAL_PORT);
        let run_id =
            step.map_or_else(|| port.to_string(), |step| format!("{}.{}", step.job, step.number));
        Ok(Self { nodes, node_rank, address, port, run_id, has_any_port: false })
    }
}

fn free_port() -> Result<u16, Problem> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
    address.map(|address| address.port()).map_err(|error| {
        Problem::new(
            Code::NoPort,
            format!("no free port was found: {}", io_cause(&error)),
            "Pass --master-port.",
        )
    })
}

/// A node's name need not be a host's. Where it is not, Slurm knows the address.
fn reachable(node: String) -> String {
    if (node.as_str(), 0).to_socket_addrs().is_ok() {
        return node;
    }
    let answer =
        Command::new("scontrol").args(["show", "node", &node]).stdin(Stdio::null()).output();
    let answer =
        answer.map(|it| String::from_utf8_lossy(&it.stdout).into_owned()).unwrap_or_default();
    answer
        .split_whitespace()
        .find_map(|word| word.strip_prefix("NodeAddr="))
        .map_or(node, str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = "SLURM_JOB_ID=7 SLURM_NNODES=4 SLURM_JOB_NODELIST=a[1-4] ENVIRONMENT=BATCH \
        SLURM_STEP_ID=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=a[03-04] SLURM_NODEID=1";

    fn found(variables: &str, request: ClusterRequest) -> Result<String, String> {
        let get = |name: &str| {
            let mut values = variables
                .split_whitespace()
                .filter_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            values.next_back().map(str::to_owned)
        };
        let it =
            Cluster::among(&request, &Variables(&get), |name| name).map_err(|it| it.to_string())?;
        let port = if it.nodes > 1 { format!(":{}", it.port) } else { String::new() };
        Ok(format!("{} of {} at {}{port}", it.node_rank, it.nodes, it.address))
    }

    #[test]
    fn step_gives_what_flags_and_variables_do_not() {
        let none = ClusterRequest::default;
        assert_eq!(found(STEP, none()).unwrap(), "1 of 2 at a03:20709");
        assert_eq!(
            found(&format!("{STEP} MASTER_ADDR=ib0 MASTER_PORT=5"), none()).unwrap(),
            "1 of 2 at ib0:5"
        );
        assert_eq!(
            found(STEP, ClusterRequest { nodes: Some(1), ..none() }).unwrap(),
            "0 of 1 at 127.0.0.1"
        );
        assert!(
            found(&format!("{STEP} SLURM_STEP_NUM_TASKS=16"), none())
                .unwrap_err()
                .contains("--ntasks-per-node")
        );
    }

    #[test]
    fn batch_script_and_interactive_shell_are_one_node() {
        for shell in ["SLURM_STEP_ID=", "SLURM_STEP_ID=4294967290"] {
            let alone =
                found(&format!("{STEP} {shell} MASTER_ADDR=old"), ClusterRequest::default());
            assert_eq!(alone.unwrap(), "0 of 1 at 127.0.0.1");
        }
    }

    #[test]
    fn several_nodes_need_a_rank_and_an_address() {
        let request = |node_rank, address: Option<&str>| {
            found(
                "",
                ClusterRequest {
                    nodes: Some(2),
                    node_rank,
                    address: address.map(str::to_owned),
                    port: None,
                },
            )
        };
        assert_eq!(request(Some(1), Some("head")).unwrap(), "1 of 2 at head:29500");
        assert!(request(Some(1), None).unwrap_err().contains("--master-addr"));
        assert!(
            [None, Some(2)]
                .iter()
                .all(|rank| request(*rank, Some("head")).unwrap_err().contains("--node-rank"))
        );
    }
}
