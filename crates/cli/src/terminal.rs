//! Standard output for results and standard error for messages. Either may be closed or full.

use std::io::{self, ErrorKind, IsTerminal, Write};

use accelkit_model::{Code, Finding, Problem, io_cause};
use accelkit_os::Interruptible;
use accelkit_report::{Layout, listing, unstyled};

pub fn choose_colours() {
    let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && !is_dumb();
    console::set_colors_enabled(wanted && io::stdout().is_terminal());
    console::set_colors_enabled_stderr(wanted && io::stderr().is_terminal());
}

/// Whether messages go to a terminal on which lines can be redrawn.
pub fn is_live() -> bool {
    io::stderr().is_terminal() && !is_dumb()
}

/// Bars would be torn by the lines of the log.
pub fn shows_bars() -> bool {
    is_live() && accelkit_os::log::filter().is_none()
}

pub fn layout() -> Layout {
    layout_of(&console::Term::stdout())
}

/// `COLUMNS` sets the width for a pipe too, which otherwise has none.
fn layout_of(stream: &console::Term) -> Layout {
    let asked =
        std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|it| *it > 0);
    let own = || stream.size_checked().map(|(_, columns)| columns.into());
    Layout { width: asked.or_else(own), details: false }
}

pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_none_or(|name| name == "dumb")
}

pub fn print(text: &str) -> Result<(), Problem> {
    print_with(|out| out.write_all(text.as_bytes()))
}

pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Problem> {
    let mut out = Interruptible(io::stdout().lock());
    delivered(write(&mut out).and_then(|()| out.flush()), "standard output").map(drop)
}

/// Returns whether anyone is still reading. A reader that has left, as `head` does, is no error.
pub fn deliver(out: &mut dyn Write, name: &str, text: &str) -> Result<bool, Problem> {
    delivered(out.write_all(text.as_bytes()).and_then(|()| out.flush()), name)
}

fn delivered(written: io::Result<()>, name: &str) -> Result<bool, Problem> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Problem::new(
            Code::UnwritableOutput,
            format!("{name} cannot be written: {}", io_cause(&error)),
            "Send it somewhere that has room.",
        )),
    }
}

pub fn warn(problem: &Problem) {
    say(&format!("{} {problem}", console::style("warning:").for_stderr().yellow()));
}

/// What is wrong with a card.
pub fn tell_of(finding: &Finding) {
    let text = listing::paragraph(finding, layout());
    say(&if console::colors_enabled_stderr() { text } else { unstyled(&text) });
}

/// A report, where standard output is not ours to use.
pub fn say_report(text: impl FnOnce(Layout) -> String) {
    let had_colours = console::colors_enabled();
    console::set_colors_enabled(console::colors_enabled_stderr());
    say(text(layout_of(&console::Term::stderr())).trim_end());
    console::set_colors_enabled(had_colours);
}

pub fn say(line: &str) {
    let _ = Interruptible(io::stderr().lock()).write_all(format!("{line}\n").as_bytes());
}
