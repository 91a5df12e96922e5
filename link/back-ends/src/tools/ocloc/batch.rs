//! One run of `ocloc` in place of several that differ only in their GPU.
//!
//! For a small image, starting `ocloc` takes as long as compiling. Given a list, it writes an archive
//! whose members are what it writes for each GPU alone under `-exclude_ir`.

use memchr::memmem;

use super::archive_members;
use crate::{Argument, CommandLine, Kind};

/// What `ocloc` prints last for each GPU of a list, and for a GPU alone.
const END_IN_LIST: &str = "Build succeeded for : ";
const END_ALONE: &[u8] = b"Build succeeded.\n";

/// The position and the text of the IP version in a command that can be part of a batch.
fn device(command: &CommandLine) -> Option<(usize, &str)> {
    let find = |flag| command.arguments.iter().position(|argument| argument.is(flag));
    let at = find("-device")? + 1;
    let version = command.arguments.get(at)?.as_text()?;
    let is_version = version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_member = find("-exclude_ir").is_some() && find("-device_options").is_none();
    if command.tool.kind() == Kind::Ocloc && is_version && is_member {
        Some((at, version))
    } else {
        None
    }
}

pub fn can_join(first: &CommandLine, other: &CommandLine) -> bool {
    let (Some((at, _)), Some((_, version))) = (device(first), device(other)) else { return false };
    with_devices(first, at, version) == *other
}

/// For commands that [`can_join`] the first.
pub fn joined(commands: &[&CommandLine]) -> Option<CommandLine> {
    let first = commands.first()?;
    Some(with_devices(first, device(first)?.0, &versions(commands)?.join(",")))
}

/// The output of each of `commands`, from that of their [`joined`] one.
pub fn outputs<'a>(commands: &[&CommandLine], archive: &'a [u8]) -> Option<Vec<&'a [u8]>> {
    let members = archive_members(archive)?;
    let member = |version| {
        let is_it = |name: &str| name.split_once('.').is_some_and(|(_, own)| own == version);
        members.iter().find(|(name, _)| is_it(name)).map(|(_, code)| *code)
    };
    versions(commands)?.into_iter().map(member).collect()
}

/// What each of `commands` prints, from what their [`joined`] one did.
pub fn messages(commands: &[&CommandLine], mut text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut parts = Vec::new();
    for version in versions(commands)? {
        let end = format!("{END_IN_LIST}{version}.\n");
        let at = memmem::find(text, end.as_bytes())?;
        parts.push([&text[..at], END_ALONE].concat());
        text = &text[at + end.len()..];
    }
    if text.is_empty() { Some(parts) } else { None }
}

fn versions<'a>(commands: &[&'a CommandLine]) -> Option<Vec<&'a str>> {
    commands.iter().map(|command| Some(device(command)?.1)).collect()
}

fn with_devices(command: &CommandLine, at: usize, devices: &str) -> CommandLine {
    let mut command = command.clone();
    command.arguments[at] = Argument::text(devices);
    command
}
