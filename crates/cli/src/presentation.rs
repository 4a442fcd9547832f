//! `--format`, `--json` and `-o`, which the commands that report on saved results share.

use std::path::{Path, PathBuf};

use accelkit_model::{Code, Problem};
use accelkit_report::{Format, Layout, OutputFile, Presentable, unstyled};
use clap::{Args, ValueEnum, ValueHint};

use crate::terminal;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Named {
    Table,
    #[value(alias = "md")]
    Markdown,
    Csv,
    Html,
    Json,
}

#[derive(Debug, Args)]
pub struct Presentation {
    /// How to print the report, or with -o how to save it [default: table]
    #[arg(long, ignore_case = true)]
    format: Option<Named>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Save the report: as --format says, or as the name's ending suggests, or else as JSON
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
}

impl From<Named> for Format {
    fn from(named: Named) -> Self {
        [Self::Table, Self::Markdown, Self::Csv, Self::Html, Self::Json][named as usize]
    }
}

pub fn refuse_inputs<'a>(
    file: &OutputFile,
    flag: &str,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> Result<(), Problem> {
    let target = file.path().canonicalize().ok();
    if target.is_some() && inputs.any(|input| input.canonicalize().ok() == target) {
        return Err(Problem::new(
            Code::Usage,
            format!("{flag} names one of the inputs"),
            "Name another file.",
        ));
    }
    Ok(())
}

impl Presentation {
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    fn saved_format(&self, path: &Path) -> Format {
        let ending = path.extension().and_then(|it| Named::from_str(it.to_str()?, true).ok());
        self.format.or(ending).map_or(Format::Json, Format::from)
    }

    pub fn wants_json(&self) -> bool {
        let format =
            self.output().map(|path| self.saved_format(path)).or(self.format.map(Format::from));
        self.json || format == Some(Format::Json)
    }

    /// Saves the report if that was asked for, and prints `instead` or else the report.
    pub fn deliver<'a>(
        &self,
        report: &impl Presentable,
        layout: Layout,
        inputs: impl Iterator<Item = &'a Path>,
        instead: Option<String>,
    ) -> Result<(), Problem> {
        let mut printed = self.format.map_or(Format::Table, Format::from);
        let mut saved = Ok(());
        if let Some(path) = &self.output {
            let format = self.saved_format(path);
            saved = OutputFile::new(path).and_then(|file| {
                refuse_inputs(&file, "-o", inputs)?;
                match format {
                    Format::Table => {
                        file.save(&unstyled(&report.text(Layout { width: None, ..layout })))
                    }
                    _ => file.save_with(&|out| report.write(format, layout, out)),
                }
            });
            printed = Format::Table;
        }
        let printed = if self.json { Format::Json } else { printed };
        let print = || terminal::print_with(|out| report.write(printed, layout, out));
        instead.map_or_else(print, |text| terminal::print(&text)).and(saved)
    }
}
