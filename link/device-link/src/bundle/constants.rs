//! `--spec NAME=VALUE`: from the user's words to the bytes of specialization constants.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;

use fatlink_image_format::words;
use fatlink_post_link::{Scalar, SpecConstant, SpecMember};

use crate::UsageError;

const MAX_LISTED: usize = 8;

#[derive(Clone, Debug)]
pub struct Setting {
    /// A name in the source, a symbolic id or an index.
    constant: String,
    value: String,
}

#[derive(Default)]
pub struct Baked {
    /// By symbolic id.
    pub values: BTreeMap<String, Vec<u8>>,
    /// Names that no code reads. The compiler leaves no trace of such constants.
    pub unused: Vec<String>,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (constant, value) =
            text.rsplit_once('=').ok_or("expected NAME=VALUE or INDEX=VALUE")?;
        Ok(Self { constant: constant.to_owned(), value: value.to_owned() })
    }
}

/// `programs` holds the constants of each linked module. Indices count all of them in the order of
/// their symbolic ids, as the runtime library does.
pub fn resolve(settings: &[Setting], programs: &[Vec<SpecConstant>]) -> Result<Baked, UsageError> {
    let by_id: BTreeMap<_, _> =
        programs.iter().flatten().map(|constant| (constant.name.as_str(), constant)).collect();
    let all: Vec<_> = by_id.values().copied().collect();
    // Each compilation gives a `static` constant another id, so a name may mean one in each module.
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (program, constants) in programs.iter().enumerate() {
        constants.iter().for_each(|constant| {
            by_name.entry(source_name(&constant.name)).or_default().push((program, constant))
        });
    }

    let mut baked = Baked::default();
    for Setting { constant, value } in settings {
        let error = |cause| UsageError(format!("--spec {constant}={value}: {cause}"));
        let named = by_name.get(constant).map_or(&[][..], Vec::as_slice);
        let meant = match (constant.parse::<usize>(), by_id.get(constant.as_str())) {
            (Ok(index), _) => vec![*all.get(index).ok_or_else(|| error(unknown(&all)))?],
            (_, Some(&exact)) => vec![exact],
            _ if named.windows(2).any(|pair| pair[0].0 == pair[1].0) => {
                let ids: Vec<_> =
                    named.iter().map(|(_, constant)| constant.name.as_str()).collect();
                return Err(error(format!(
                    "several constants have that name; use one of {}",
                    ids.join(", ")
                )));
            }
            _ => named.iter().map(|&(_, constant)| constant).collect(),
        };
        if meant.is_empty() {
            baked.unused.push(constant.clone());
        }
        for constant in meant {
            baked.values.insert(constant.name.clone(), encode(constant, value).map_err(error)?);
        }
    }
    match baked.unused.first() {
        Some(name) if baked.values.is_empty() => {
            Err(UsageError(format!("--spec {name}: {}", unknown(&all))))
        }
        _ => Ok(baked),
    }
}

fn source_name(id: &str) -> String {
    words::escape(&fatlink_image_format::constant_name(id))
}

fn unknown(all: &[&SpecConstant]) -> String {
    let entry = |(index, constant): (usize, &&SpecConstant)| {
        format!("{} ({index})", source_name(&constant.name))
    };
    let listed = all.iter().enumerate().take(MAX_LISTED).map(entry).collect::<Vec<_>>().join(", ");
    match all.len() {
        0 => "the kernels read no specialization constants".to_owned(),
        1..=MAX_LISTED => format!("no such constant; the kernels read {listed}"),
        count => {
            format!("no such constant; the kernels read {listed} and {} more", count - MAX_LISTED)
        }
    }
}

/// A composite takes one value for each scalar in it. Braces are ignored.
fn encode(constant: &SpecConstant, value: &str) -> Result<Vec<u8>, String> {
    let parts: Vec<_> = value.split(',').map(|part| part.trim_matches(['{', '}', ' '])).collect();
    if parts.len() != constant.members.len() {
        let expected = words::count(constant.members.len(), "value");
        return Err(format!("the constant takes {expected}, not {}", parts.len()));
    }
    let mut bytes = constant.default.clone();
    for (&member, text) in constant.members.iter().zip(parts) {
        let kind = if member.kind == Scalar::Float { "floating-point number" } else { "integer" };
        let misfit = || format!("\"{text}\" is no {kind} of {} bits", member.size * 8);
        let bits = bits_of(member, text).ok_or_else(misfit)?.to_le_bytes();
        bytes[member.offset..][..member.size].copy_from_slice(&bits[..member.size]);
    }
    Ok(bytes)
}

fn bits_of(member: SpecMember, text: &str) -> Option<u64> {
    if member.kind == Scalar::Float {
        let wide: f64 = text.parse().ok()?;
        let (single, half) = (text.parse::<f32>().ok()?, half::f16::from_f64(wide));
        let (bits, is_infinite) = match member.size {
            2 => (half.to_bits().into(), half.is_infinite()),
            4 => (single.to_bits().into(), single.is_infinite()),
            _ => (wide.to_bits(), wide.is_infinite()),
        };
        return (is_infinite == text.to_ascii_lowercase().contains("inf")).then_some(bits);
    }
    let number = match (text, text.strip_prefix("0x")) {
        ("true", _) => 1,
        ("false", _) => 0,
        (_, Some(digits)) => i128::from_str_radix(digits, 16).ok()?,
        _ => text.parse().ok()?,
    };
    // The IR does not say whether an integer has a sign.
    let span = 1i128 << (member.size * 8);
    (-span / 2..span).contains(&number).then_some(number as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_must_fit_their_type() {
        let bits = |kind, size, text| bits_of(SpecMember { kind, offset: 0, size }, text);
        let byte = |text| bits(Scalar::Integer, 1, text).map(|bits| bits as u8);
        let bytes = ["255", "-128", "0x10", "true", "256", "-129", "1.5", ""].map(byte);
        assert_eq!(bytes, [Some(255), Some(128), Some(16), Some(1), None, None, None, None]);
        assert_eq!(bits(Scalar::Float, 2, "1.5"), Some(0x3e00));
        assert_eq!(bits(Scalar::Float, 4, "-inf"), Some(0xff80_0000));
        assert_eq!(bits(Scalar::Float, 8, "2"), Some(0x4000 << 48));
        assert_eq!(bits(Scalar::Float, 2, "70000"), None);
    }
}
