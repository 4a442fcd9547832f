//! `accelkit compare`.

use std::path::PathBuf;

use accelkit_model::{Code, Problem, Verdict};
use accelkit_report::compare::{Input, JunitFile, Rules, compare, threshold};
use accelkit_report::profile::Grouping;
use accelkit_report::{Decimal, OutputFile};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};

use crate::ending::{Ending, Failure, report_problem};
use crate::presentation::Presentation;
use crate::terminal;

pub const EXIT_STATUS: &str = "\
Exit status:
  0  Nothing regressed
  1  Something regressed, or the current run failed
  2  A bad flag, an unreadable file, or a metric whose direction is unknown
  3  Nothing in common, a row with no measurement, or a lost device";

#[derive(Debug, Args)]
pub struct Flags {
    /// A result file or a profile, FILE@DEVICE for one of its devices, or a folder of earlier runs
    #[arg(value_hint = ValueHint::AnyPath)]
    baseline: PathBuf,

    /// What to hold against it, named in the same ways
    #[arg(value_hint = ValueHint::AnyPath)]
    current: PathBuf,

    /// The change that counts, in percent, for all metrics or for a name or pattern [default: 5]
    #[arg(long, value_name = "[NAME=]PCT", value_parser = threshold)]
    threshold: Vec<(Option<String>, f64)>,

    /// A TOML file of thresholds and directions, by metric, device and case
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    threshold_file: Option<PathBuf>,

    /// A metric that is better higher
    #[arg(long, value_name = "NAME")]
    higher: Vec<String>,

    /// A metric that is better lower
    #[arg(long, value_name = "NAME")]
    lower: Vec<String>,

    /// A column that names the case, although it looks like a metric
    #[arg(long, value_name = "NAME")]
    param: Vec<String>,

    /// A metric or a parameter to leave out, such as a column of dates
    #[arg(long, value_name = "NAME")]
    ignore: Vec<String>,

    /// The decimal mark of numbers such as 1,234 and 1.234, on both sides
    #[arg(long, value_name = "MARK", ignore_case = true, value_parser = decimal())]
    decimal: Option<Decimal>,

    /// What two profiles are compared by [default: kernel, unless their names differ]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = grouping())]
    by: Option<Grouping>,

    /// Exit with 3 if a row is missing or noisy
    #[arg(long)]
    strict: bool,

    /// The exit status for a regression
    #[arg(long, value_name = "N", default_value_t = 1)]
    regression_exit: u8,

    /// The exit status for an improvement, if all else passed
    #[arg(long, value_name = "N", default_value_t = 0)]
    improvement_exit: u8,

    /// Also save the rows as JUnit XML
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    junit: Option<PathBuf>,

    #[command(flatten)]
    presentation: Presentation,
}

fn decimal() -> impl TypedValueParser<Value = Decimal> {
    PossibleValuesParser::new(["point", "comma"]).try_map(|name| name.parse::<Decimal>())
}

fn grouping() -> impl TypedValueParser<Value = Grouping> {
    PossibleValuesParser::new(Grouping::NAMES).try_map(|name| name.parse::<Grouping>())
}

pub fn run(flags: &Flags) -> Result<Ending, Failure> {
    let rules = Rules {
        thresholds: flags.threshold.clone(),
        threshold_file: flags.threshold_file.clone(),
        higher: flags.higher.clone(),
        lower: flags.lower.clone(),
        params: flags.param.clone(),
        ignored: flags.ignore.clone(),
        decimal: flags.decimal,
        by: flags.by,
        strict: flags.strict,
    };
    let sides = [&flags.baseline, &flags.current].map(|path| Input::Path(path));
    let junit =
        flags.junit.as_deref().map(|path| JunitFile::new(path, sides, &rules)).transpose()?;
    let report = flags.presentation.output().filter(|_| junit.is_some()).map(OutputFile::new);
    if junit.as_ref().zip(report.transpose()?).is_some_and(|(junit, it)| junit.replaces(&it)) {
        let message = "-o and --junit name the same file";
        return Err(Problem::new(Code::Usage, message, "Name another file.").into());
    }
    let compared = compare(sides[0], sides[1], &rules);
    let unsaved = junit.and_then(|junit| junit.save(compared.as_ref()).err());
    let comparison = compared.inspect_err(|_| unsaved.iter().for_each(report_problem))?;
    let undelivered = flags
        .presentation
        .deliver(&comparison, terminal::layout(), comparison.inputs(), None)
        .err();
    let undelivered = undelivered.or(unsaved);
    let (verdict, chosen) = match comparison.verdict {
        Verdict::Fail if !comparison.has_failed_run() => {
            // With --regression-exit 0, what is left of the verdict decides.
            let rest = (!comparison.problems.is_empty()).then_some(Verdict::Inconclusive);
            (rest, Some(flags.regression_exit))
        }
        Verdict::Pass if comparison.has_improved() && undelivered.is_none() => {
            (None, Some(flags.improvement_exit))
        }
        verdict => (Some(verdict), None),
    };
    Ok(Ending { verdict, passed_on: chosen, undelivered, interruption: None })
}
