//! A call's keyword arguments, read by the libraries' own parsers.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::Duration;

use accelkit_model::{Code, Problem, quoted};
use pyo3::prelude::*;

/// Each argument's values as text. One that was left at its default has none.
#[derive(FromPyObject)]
pub struct Arguments(HashMap<String, Vec<String>>);

type Parser<T, E> = fn(&str) -> Result<T, E>;

impl Arguments {
    pub fn texts(&self, name: &str) -> &[String] {
        &self.0[name]
    }

    pub fn is_true(&self, name: &str) -> bool {
        !self.texts(name).is_empty()
    }

    /// With each comma list taken apart.
    pub fn items(&self, name: &str) -> Vec<String> {
        self.texts(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    pub fn all<T, E: Display>(&self, name: &str, parse: Parser<T, E>) -> Result<Vec<T>, Problem> {
        read(name, self.texts(name), parse)
    }

    pub fn list<T, E: Display>(&self, name: &str, parse: Parser<T, E>) -> Result<Vec<T>, Problem> {
        read(name, &self.items(name), parse)
    }

    pub fn one<T, E: Display>(
        &self,
        name: &str,
        parse: Parser<T, E>,
    ) -> Result<Option<T>, Problem> {
        self.all(name, parse).map(|mut all| all.pop())
    }
}

fn read<T, E: Display>(
    name: &str,
    texts: &[String],
    parse: Parser<T, E>,
) -> Result<Vec<T>, Problem> {
    let one = |text: &String| {
        parse(text).map_err(|advice| {
            let message = format!("{name} is {}: {advice}", quoted(text));
            Problem::new(Code::Usage, message, "Correct that argument.")
        })
    };
    texts.iter().map(one).collect()
}

pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
