//! The nodes of the job that started this process, once on each: srun's step, or torchrun's agents.

use accelkit_model::{Code, Problem, hostlist};

use crate::cluster::{Step, Variables};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobNodes {
    /// At least two.
    pub nodes: u32,
    pub rank: u32,
    /// The same on every node, and fit for a file's name.
    pub id: String,
    /// By rank. Empty if the launcher does not tell.
    pub hosts: Vec<String>,
}

impl JobNodes {
    /// `None` outside a job of several nodes.
    pub fn find() -> Result<Option<Self>, Problem> {
        Self::among(&Variables(&|name| std::env::var(name).ok()))
    }

    fn among(variables: &Variables<'_>) -> Result<Option<Self>, Problem> {
        // torchrun may itself run under srun, and is then the nearer launcher.
        let of_torchrun =
            (variables.number(&["GROUP_WORLD_SIZE"])?, variables.number(&["GROUP_RANK"])?);
        let (found, is_crowded) = match (of_torchrun, Step::of(variables)?) {
            ((Some(nodes), Some(rank)), _) => {
                let parts = ["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"];
                let id = parts.map(|name| variables.text(&[name]).unwrap_or_default()).join("-");
                let id = id.replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
                let each: Option<u32> = variables.number(&["LOCAL_WORLD_SIZE"])?;
                (Self { nodes, rank, id, hosts: Vec::new() }, each > Some(1))
            }
            (_, Some(Step { nodes, node_rank, tasks, hosts, job, number })) => {
                let hosts = hosts.and_then(|list| hostlist::expand(&list).ok());
                let hosts = hosts.filter(|all| all.len() == nodes as usize).unwrap_or_default();
                (
                    Self { nodes, rank: node_rank, id: format!("{job}.{number}"), hosts },
                    tasks > nodes,
                )
            }
            _ => return Ok(None),
        };
        let (message, remedy) = match found {
            Self { nodes: ..2, .. } => return Ok(None),
            Self { nodes, rank, .. } if rank >= nodes => (
                format!("the launcher's variables make this node {rank} of {nodes}"),
                "Unset those that are left from another job.",
            ),
            _ if is_crowded => (
                "the job has several tasks on a node, so its nodes cannot be tested in pairs"
                    .to_owned(),
                "Pass --ntasks-per-node=1 to srun, or --nproc-per-node=1 to torchrun.",
            ),
            _ => return Ok(Some(found)),
        };
        Err(Problem::new(Code::BadSetting, message, remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=a[3-4] SLURM_NODEID=1";

    fn found(variables: &str) -> Result<Option<String>, String> {
        let get = |name: &str| {
            variables
                .split(' ')
                .find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        let job = JobNodes::among(&Variables(&get)).map_err(|problem| problem.remedy)?;
        Ok(job.map(|it| format!("{} of {} in {} {:?}", it.rank, it.nodes, it.id, it.hosts)))
    }

    #[test]
    fn nearest_launcher_names_the_nodes() {
        assert_eq!(found(STEP).unwrap().unwrap(), r#"1 of 2 in 7.2 ["a3", "a4"]"#);
        let agent = "GROUP_WORLD_SIZE=3 GROUP_RANK=2 TORCHELASTIC_RUN_ID=../x MASTER_PORT=5";
        assert_eq!(found(&format!("{STEP} {agent}")).unwrap().unwrap(), "2 of 3 in ..-x--5 []");
        assert_eq!([found(""), found("GROUP_WORLD_SIZE=1 GROUP_RANK=0")], [Ok(None), Ok(None)]);
    }

    #[test]
    fn several_tasks_on_a_node_are_refused() {
        let agent = "GROUP_WORLD_SIZE=2 GROUP_RANK=0 LOCAL_WORLD_SIZE=8";
        for variables in [&format!("{STEP} SLURM_STEP_NUM_TASKS=16"), agent] {
            assert!(found(variables).unwrap_err().contains("--ntasks-per-node=1"));
        }
    }
}
