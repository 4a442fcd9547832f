//! The values of a specification. Each is read with its unit, and an error says what to write.

use std::fmt;

use accelkit_model::{Amount, Code, format_bytes, hostlist, plain, quoted};
use jiff::civil::Date;
use serde::Deserialize;
use toml::Value;
use wildmatch::WildMatch;

use crate::three_digits;

/// A figure above zero, whose unit must be written. Case counts, since `GB/s` is not `Gb/s`.
macro_rules! quantity {
    ($name:ident, $units:expr, $example:literal, $show:expr) => {
        #[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
        #[serde(try_from = "Value")]
        pub(super) struct $name(pub f64);

        impl TryFrom<Value> for $name {
            type Error = &'static str;

            fn try_from(value: Value) -> Result<Self, Self::Error> {
                let figure = with_unit(&value, &$units).map(Self);
                figure.ok_or(concat!("write a figure with its unit, such as \"", $example, "\""))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} {}", $show(self.0), $units[0])
            }
        }
    };
}

quantity!(Watts, ["W"], "700 W", f64::round);
quantity!(Rate, ["Gb/s", "Gb/sec", "Gbit/s", "Gbps"], "400 Gb/s", std::convert::identity);
quantity!(Speed, ["TFLOP/s", "TFLOPS"], "600 TFLOP/s", three_digits);

fn with_unit(value: &Value, units: &[&str]) -> Option<f64> {
    let text = value.as_str()?.trim();
    let number = units.iter().find_map(|unit| text.strip_suffix(unit))?.trim().parse::<f64>().ok();
    number.filter(|number| number.is_finite() && *number > 0.0)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Memory(pub u64);

impl TryFrom<Value> for Memory {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        // `Gb` would be bits, and no GPU's memory is counted in kilobytes.
        let text = value.as_str().filter(|text| !text.trim_end().ends_with('b'));
        match text.map(str::parse) {
            Some(Ok(Amount::Bytes(bytes))) if bytes >= 64 << 20 => Ok(Self(bytes)),
            _ => Err("write a GPU's memory with its unit, such as \"80 GiB\""),
        }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format_bytes(self.0))
    }
}

/// A whole number from 1 to `MOST`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct UpTo<const MOST: u32>(pub u32);

impl<const MOST: u32> TryFrom<Value> for UpTo<MOST> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_integer().and_then(|number| u32::try_from(number).ok());
        let number = number.filter(|number| (1..=MOST).contains(number));
        number.map(Self).ok_or_else(|| format!("write a whole number from 1 to {MOST}"))
    }
}

/// One text, or a list of which any will do. `*` and `?` are wildcards.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Patterns(Vec<String>);

impl TryFrom<Value> for Patterns {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let values = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let text = |value: &Value| value.as_str().map(plain).filter(|text| !text.is_empty());
        let all: Option<Vec<String>> = values.iter().map(text).collect();
        all.filter(|all| !all.is_empty())
            .map(Self)
            .ok_or("write a text in quotes, or a list of them")
    }
}

impl Patterns {
    pub(super) fn admit(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(text))
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" or "))
    }
}

/// In Slurm's syntax.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Hosts(Vec<String>);

impl TryFrom<String> for Hosts {
    type Error = String;

    fn try_from(list: String) -> Result<Self, String> {
        hostlist::expand(&list).map(Self).map_err(|cause| format!("hosts is no host list: {cause}"))
    }
}

impl Hosts {
    /// With or without its domain.
    pub(super) fn contains(&self, host: &str) -> bool {
        let short = host.split('.').next().unwrap_or(host);
        self.0.iter().any(|it| it.eq_ignore_ascii_case(host) || it.eq_ignore_ascii_case(short))
    }
}

/// Such as `mlx5_0:2`. Without a number it is the first port.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct PortName {
    pub adapter: String,
    pub number: u32,
}

impl TryFrom<String> for PortName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (adapter, number) = text.split_once(':').unwrap_or((&text, "1"));
        let name =
            number.trim().parse().ok().map(|number| Self { adapter: plain(adapter), number });
        name.filter(|name| !name.adapter.is_empty()).ok_or("write a port such as \"mlx5_0:1\"")
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.adapter, self.number)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Day(pub Date);

impl TryFrom<Value> for Day {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let text = value.as_datetime().map(ToString::to_string);
        let text =
            text.as_deref().or(value.as_str()).filter(|text| text.len() == "2030-01-31".len());
        text.and_then(|it| it.parse().ok()).map(Self).ok_or("write a day such as 2030-01-31")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct RuleCode(pub Code);

impl TryFrom<String> for RuleCode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Code::of_rule(&text)
            .map(Self)
            .ok_or_else(|| format!("{} is no finding's code, such as pcie-degraded", quoted(&text)))
    }
}
